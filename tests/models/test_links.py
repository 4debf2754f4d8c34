"""A link between two series is found in a panel of any size, whatever their names and order."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import cfbench
from cfbench.models.links import LinkScreening, packed
from tests.support import noise, panel_of


def linked(series, cause, effect, lag=1):
    values = noise(series, 300)
    values[effect, lag:] += 0.8 * values[cause, :-lag]
    return panel_of(values)


@given(st.permutations(range(200)), st.integers(1, 3))
def test_the_planted_link_is_the_only_one(order, lag):
    links = LinkScreening(linked(200, *order[:2], lag)).links(3)
    assert torch.stack(links, 1).tolist() == [[*order[:2], lag]]


def test_a_strong_link_shows_in_a_short_panel_and_unrelated_series_have_none():
    def links(seed, weight):
        values = noise(30, 80, seed=seed)
        values[2, 1:] += weight * values[29, :-1]
        return torch.stack(LinkScreening(panel_of(values)).links(3), 1).tolist()

    assert sum(links(seed, 0.8) == [[29, 2, 1]] for seed in range(50)) >= 25
    assert sum(bool(links(seed, 0)) for seed in range(100)) <= 3


def test_a_common_factor_makes_no_links():
    factor = noise(301, seed=1)
    assert not len(LinkScreening(panel_of(noise(100, 300) + factor[1:] + 0.8 * factor[:-1])).links(3).lag)


@given(st.lists(st.integers(0, 30), min_size=1, max_size=40))
def test_packing_places_every_series_once_and_splits_no_set(labels):
    labels = torch.tensor(labels)
    places = packed(labels, max(int(labels.bincount().max()), 4))
    assert places[places >= 0].sort().values.tolist() == list(range(len(labels)))
    assert sum(len(labels[group[group >= 0]].unique()) for group in places) == len(labels.unique())


@pytest.mark.parametrize("model", [cfbench.VAR, cfbench.SSM])
@pytest.mark.parametrize(("cause", "effect"), [(0, 1), (39, 3), (11, 12)])
def test_whatif_passes_a_change_along_the_link(model, cause, effect):
    run = cfbench.audit(
        model(), linked(40, cause, effect).to_frame(), 2, interventions=[], metrics=[], checks=False
    )
    row = {"unique_id": f"s{cause:04}", "start": 299, "end": 299, "op": "add", "value": 1}
    first = cfbench.whatif(run, [row]).table.query("ds == 300").set_index("unique_id").loc[f"s{effect:04}"]
    assert first["effect"] == pytest.approx(0.8, abs=0.2) and first["low"] < 0.8 < first["high"]
