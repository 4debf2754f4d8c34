"""The number of worker threads changes the speed, never the numbers."""

import pandas as pd
import pytest

import cfbench
from tests.support import OWN_MODELS, PUBLISHED, built

# Enough paths for a network to sample them in several chunks.
PRICES = cfbench.Pricing(series=24, length=120, horizon=3)
BRIEF = {"training": cfbench.Training(3), "samples": 250, "interventions": [], "metrics": ["accuracy"]}


@pytest.mark.parametrize("name", [*OWN_MODELS, *PUBLISHED])
def test_a_model_is_the_same_on_one_thread_and_on_three(name):
    one, three = (
        cfbench.audit(built("model", name), PRICES, workers=n, checks=False, **BRIEF) for n in (1, 3)
    )
    pd.testing.assert_frame_equal(one.forecasts, three.forecasts, check_exact=True)


def test_the_check_is_the_same_on_one_thread_and_on_three():
    one, three = (cfbench.audit(cfbench.VAR(), PRICES, workers=n, **BRIEF).checks for n in (1, 3))
    assert one["measured"].notna().any()
    pd.testing.assert_frame_equal(one, three, check_exact=True)


def test_a_discovery_is_the_same_on_one_thread_and_on_three():
    data = built("dataset", "time_varying", series=3, length=150, windows=1)
    one, three = (cfbench.discover(data, workers=n) for n in (1, 3))
    pd.testing.assert_frame_equal(one.candidates, three.candidates, check_exact=True)
    pd.testing.assert_frame_equal(one.paths, three.paths, check_exact=True)
