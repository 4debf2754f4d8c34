"""The lag of 52 weeks: when a model takes it, and what they learn from it."""

import pytest
import torch

from cfbench import SSM, Anchored
from cfbench.data.clock import Clock
from cfbench.data.edits import Edit, Query
from cfbench.models.interface import FitSettings
from cfbench.preprocessing.seasons import usable_year
from cfbench.randomness import Uniforms
from tests.support import noise, panel_of

DAY, YEAR = 24, 52 * 7 * 24


@pytest.mark.parametrize(
    ("season", "length", "late_start", "expected"),
    [
        (24, YEAR + 2000, 0, YEAR),
        (96, 4 * YEAR + 2000, 0, 4 * YEAR),
        (24, YEAR + 1999, 0, 0),
        (24, 2 * YEAR, YEAR, 0),
        (12, 2 * YEAR, 0, 0),
    ],
)
def test_every_series_must_be_long_enough(season, length, late_start, expected):
    values = noise(3, length)
    values[0, :late_start] = torch.nan
    assert usable_year(panel_of(values, Clock(season=season))) == expected


@pytest.mark.parametrize("model", [Anchored(), SSM(graph=False)], ids=lambda model: type(model).__name__)
def test_the_response_to_last_year_is_the_true_one(model):
    values = noise(2, YEAR + 100 * DAY)
    values[:, YEAR:] += 0.7 * values[:, :-YEAR]
    panel = panel_of(values, Clock(season=DAY))
    (replica,) = model.fit(panel, FitSettings(DAY, replicas=1))
    raised = Edit(torch.arange(2), torch.full((2,), 5 - YEAR), values[:, 5 - YEAR] + 1, None)
    plain, edited = (
        replica.forecast(Query(panel, DAY).edited(edits), Uniforms.keyed(0, 0, panel.ids, 50)).mean
        for edits in ((), (raised,))
    )
    expected = 0.7 * (torch.arange(DAY) == 5).double().expand(2, -1)
    torch.testing.assert_close(edited - plain, expected, atol=0.07, rtol=0)
