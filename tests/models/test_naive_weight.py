"""The seasonal-naive weight: its arithmetic, and when the linear models take it."""

import pytest
import torch

from cfbench import SSM, VAR, Anchored
from cfbench.data.clock import Clock
from cfbench.data.edits import Edit, Query
from cfbench.inference.linear_system import System
from cfbench.models.interface import HIGH, LOW, FitSettings
from cfbench.preprocessing.backtest import last_windows
from cfbench.randomness import Uniforms
from tests.support import noise, panel_of

SEASON = 4


def seasonal(late_memory):
    """Each step keeps 0.3 of the one a season before, and `late_memory` of it in the last fifth."""
    values = noise(30, 300)
    for t in range(SEASON, 300):
        values[:, t] += (0.3 if t < 240 else late_memory) * values[:, t - SEASON]
    return panel_of(values, Clock(season=SEASON))


def forecast(replica, panel, *edits):
    return replica.forecast(Query(panel, 8).edited(edits), Uniforms.keyed(0, 0, panel.ids, 400))


def test_a_blended_system_follows_the_blended_recursion():
    weights, start = torch.tensor([[0.6, -0.2]], dtype=torch.float64), noise(1, 3, 1, 1)
    found = (
        System.alone(torch.tensor([1, 2]), weights)
        .with_naive_weight(0.25, 3)
        .roll(start, 0 * noise(1, 6, 1, 1))
    )
    line = start.flatten().tolist()
    for _ in range(6):
        line.append(0.75 * (0.6 * line[-1] - 0.2 * line[-2]) + 0.25 * line[-3])
    assert found.flatten().tolist() == pytest.approx(line[3:])


@pytest.mark.parametrize(
    ("length", "horizon", "expected"), [(50, 4, (2, 4)), (50, 30, (1, 10)), (3, 2, (1, 1))]
)
def test_validation_windows_end_with_the_data(length, horizon, expected):
    columns = last_windows(length, length, horizon)
    assert columns.shape == expected
    assert columns.flatten().tolist() == list(range(length - columns.numel(), length))


@pytest.mark.parametrize("model", [VAR, SSM, Anchored])
def test_a_steady_process_keeps_its_true_seasonal_response(model):
    panel = seasonal(late_memory=0.3)
    (replica,) = model().fit(panel, FitSettings(8, replicas=1))
    raised = Edit(torch.arange(30), torch.full((30,), -1), panel.values[:, -1] + 1, None)
    response = forecast(replica, panel, raised).mean - forecast(replica, panel).mean
    assert float(response[:, SEASON - 1].median()) == pytest.approx(0.3, abs=0.06)


def test_the_ssm_takes_a_naive_weight_after_a_change_of_habit_and_keeps_its_width():
    panel = seasonal(late_memory=0.6)
    (replica,) = SSM().fit(panel, FitSettings(8, replicas=1))
    blended, (block,) = forecast(replica, panel), replica.system.blocks
    replica.system.blocks = [block._replace(naive_weight=None)]
    plain, share = forecast(replica, panel), block.naive_weight.shares.sum(0)
    assert share.median() >= 0.2
    expected = plain.mean[:, 0].lerp(panel.values[:, -SEASON], share.double())
    torch.testing.assert_close(blended.mean[:, 0], expected, atol=1e-4, rtol=0)
    widths = [(one.quantiles[..., HIGH] - one.quantiles[..., LOW]).mean() for one in (blended, plain)]
    assert float(widths[0] / widths[1]) == pytest.approx(1, abs=0.05)
