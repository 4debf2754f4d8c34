"""Defaults that gain under 1% on validation windows, and stay because a planted truth needs them."""

import pytest
import torch

import cfbench
from cfbench.data.clock import Clock
from cfbench.data.edits import Edit, Query
from cfbench.models.interface import FitSettings
from cfbench.preprocessing.target import ADJUSTMENTS
from cfbench.randomness import Uniforms
from tests.support import noise, panel_of

WIDTH_80 = 2.563  # of a standard normal's 80% interval


def forecast(model, panel, horizon, edits=()):
    (replica,) = model.fit(panel, FitSettings(horizon, replicas=1))
    return replica.forecast(Query(panel, horizon).edited(edits), Uniforms.keyed(0, 0, panel.ids, 200))


def widths(found):
    return (found.quantiles[..., -1] - found.quantiles[..., 0]).mean(0)


def raised(panel, by):
    rows = torch.arange(panel.series)
    return [Edit(rows, torch.full_like(rows, -1), panel.values[:, -1] + by)]


def autoregression(series, length, root):
    values = noise(series, length)
    for t in range(1, length):
        values[:, t] += root * values[:, t - 1]
    return panel_of(values)


def has_the_variance_of_an_autoregression_under_a_heavy_penalty(on):
    model = cfbench.VAR(order=1, difference=0, penalty=1.0, unshrunk_variance=on)
    return (
        abs(widths(forecast(model, autoregression(1, 4000, 0.9), 60))[-1] * 0.19**0.5 / WIDTH_80 - 1) < 0.08
    )


def a_random_walk_keeps_all_of_a_step(on):
    panel, model = autoregression(1, 1100, 1.0), cfbench.SSM(unit_root=on)
    return (
        abs((forecast(model, panel, 50, raised(panel, 2)).mean - forecast(model, panel, 50).mean)[0, -1] - 2)
        < 0.15
    )


def finds_the_noisy_point_of_the_season(on):
    point = torch.arange(480) % 12
    values = 5 * (point * torch.pi / 6).sin() + noise(6, 480) * (1 + 3 * (point == 2))
    found = forecast(cfbench.Anchored(seasonal_noise=on), panel_of(values, Clock(season=12)), 12)
    assert (found.mean - 5 * (point[:12] * torch.pi / 6).sin()).std() < 0.6
    return widths(found)[2] > 2 * widths(found)[1]


def covers_the_truth_after_a_large_edit(on):
    panel = autoregression(40, 300, 0.7)
    quantiles = forecast(cfbench.Anchored(novelty=on), panel, 1, raised(panel, 100)).quantiles[:, 0]
    below = torch.special.ndtr(quantiles - 0.7 * (panel.values[:, -1:] + 100))  # the true probabilities
    return (below[:, -1] - below[:, 0]).mean() > 0.75


def follows_a_saturating_response(**settings):
    simulator, model = cfbench.NonlinearAR("momentum", series=60, windows=4), cfbench.Anchored(**settings)
    audit = cfbench.audit(model, simulator, replicas=1, interventions=["within_ts"], metrics=["causal"])
    return audit.value("causal_rmse_excess", "within_ts") < 0.5


def passes(family, model):
    return set(cfbench.planted_truth(model, [family])["outcome"]) == {"passed"}


def adjusting(name, family):
    return lambda on: passes(
        family, cfbench.Anchored(adjust=[one for one in ADJUSTMENTS if on or one != name])
    )


NEEDS = {
    "unshrunk_variance": has_the_variance_of_an_autoregression_under_a_heavy_penalty,
    "unit_root": a_random_walk_keeps_all_of_a_step,
    "seasonal_noise": finds_the_noisy_point_of_the_season,
    "novelty": covers_the_truth_after_a_large_edit,
    "shared_scale": lambda on: follows_a_saturating_response(shared_scale=on),
    "units": lambda on: follows_a_saturating_response(units=6 * on),
    "cross": lambda on: passes("link", cfbench.VAR(cross=None if on else False)),
    "closures": adjusting("closures", "closed_days"),
    "spikes": adjusting("spikes", "spike"),
    "shifts": adjusting("shifts", "level_shift"),
    "season": adjusting("season", "few_seasons"),
    # With these two on, test_planted_truth runs the same families.
    "early_stopping": lambda on: on or passes("counts", cfbench.DeepAR(early_stopping=False)),
    "scale_floor": lambda on: on or passes("near_constant_price", cfbench.DeepAR(scale_floor=False)),
}


@pytest.mark.parametrize("heuristic", NEEDS)
def test_the_truth_is_found_with_it_and_missed_without(heuristic):
    assert NEEDS[heuristic](True) and not NEEDS[heuristic](False)
