"""f(history_df, future_df): what it is shown, and the answers that it may give."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cfbench
from cfbench.errors import ModelError

DATA = pd.DataFrame(
    {
        "unique_id": np.repeat([2, 10], 12),
        "ds": np.tile(pd.date_range("2024-01-01", periods=12, freq="MS"), 2),
        "y": np.arange(24.0) ** 2,
        "price": np.arange(24.0) + 1,
        "visits": np.arange(24.0) * 3,
        "region": np.repeat(["north", "south"], 12),
    }
)
ROLES = {"known": ["price"], "past": ["visits"], "static": ["region"]}
Z90 = stats.norm.ppf(0.9)


def plain(answer):
    audit = cfbench.audit(lambda history_df, future_df: answer(future_df), DATA, 3, interventions=[], **ROLES)
    return audit.forecasts, audit.notes


def test_it_sees_the_users_rows_and_only_the_future_that_is_known():
    seen = []

    def forecast(history_df, future_df):
        seen.append((history_df, future_df))
        return future_df["price"] * -2

    cut = {"cut": cfbench.Change("scale", 0.5, "price", ahead=[2, 3])}
    audit = cfbench.audit(forecast, DATA, 3, interventions=cut, **ROLES)
    (history, future), (edited_history, edited_future) = seen
    for frame, rows in ((history, DATA["ds"] < "2024-10"), (future, DATA["ds"] >= "2024-10")):
        ordered = frame.sort_values(["unique_id", "ds"], ignore_index=True).astype({"region": object})
        pd.testing.assert_frame_equal(ordered, DATA.loc[rows, list(frame)].reset_index(drop=True))
    assert set(history) == set(DATA) and set(future) == {"unique_id", "ds", "price", "region"}
    assert edited_history.equals(history)
    assert (edited_future["price"] / future["price"]).tolist() == [1, 0.5, 0.5] * 2
    assert audit.value("response", "cut") > 0


def test_an_array_function_says_that_it_cannot_use_covariates():
    audit = cfbench.audit(lambda history, horizon: history[:, -horizon:], DATA, 3, **ROLES)
    assert any("does not use the covariates 'price', 'visits', 'region'" in note for note in audit.notes)


@pytest.mark.parametrize(
    "answer",
    [
        lambda future: future.assign(AnyName=future["price"])[::-1],
        lambda future: future.assign(mean=future["price"], other=0).set_index("unique_id"),
        lambda future: future.assign(y=future["price"], unique_id=future["unique_id"].astype(str)),
        lambda future: pd.concat([future.assign(y=future["price"]), future.assign(y=0, unique_id=99)]),
        lambda future: pd.concat([future.assign(sample=k, y=future["price"] + k) for k in (1, -1, 0)]),
        lambda future: future["price"].to_numpy().reshape(2, 1, 3),
    ],
)
def test_every_form_of_answer_lands_on_its_own_series_and_date(answer):
    forecasts, _ = plain(answer)
    joined = forecasts.astype({"unique_id": int}).merge(DATA)
    assert len(joined) == 6 and np.allclose(joined["mean"], joined["price"])


@pytest.mark.parametrize(
    "names", [("q10", "q50", "q90"), ("0.1", "mean", "0.9"), ("M-lo-80", "M", "M-hi-80")]
)
def test_quantile_columns_are_recognised(names):
    forecasts, notes = plain(lambda future: future.assign(**dict(zip(names, (1, 2, 4), strict=True))))
    assert np.allclose(forecasts[["q10", "q50", "q90"]], [1, 2, 4])
    assert any("interpolated" in note for note in notes)


def test_missing_deciles_of_a_gaussian_are_exact():
    z = stats.norm.ppf(0.975)
    forecasts, _ = plain(lambda future: future.assign(**{"M-lo-95": -z, "M": 0, "M-hi-95": z}))
    assert np.allclose(forecasts["q90"], Z90)


def test_narrow_quantiles_are_not_stretched():
    forecasts, notes = plain(lambda future: future.assign(q25=1, q50=2, q75=3))
    assert forecasts["q90"].isna().all() and set(forecasts["mean"]) == {2}
    assert any("not scored" in note for note in notes)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda future: future.assign(y=1)[1:], "0 rows, not 1, for the series '10' at 2024-10-01"),
        (lambda future: pd.concat([future.assign(y=1)] * 2), "2 rows, not 1"),
        (lambda future: future.assign(a=1, b=2), "Call the forecast `mean`"),
        (lambda future: future, "Call the forecast `mean`"),
        (lambda future: future.assign(y=1).drop(columns="ds"), "without 'ds'"),
        (lambda future: future.assign(y=None), "forecast NaN"),
    ],
)
def test_a_wrong_answer_is_explained(answer, message):
    with pytest.raises(ModelError, match=message):
        plain(answer)


def nixtla(**columns):
    return cfbench.audit(
        lambda history_df, future_df: future_df.assign(**columns),
        cfbench.LinearAR(series=2),
        interventions=[],
    )


def test_nixtlas_quantile_loss_columns_are_quantiles():
    forecasts = nixtla(**{"NHITS_ql0.1": -1.0, "NHITS_ql0.5": 0.0, "NHITS_ql0.9": 2.0}).forecasts
    assert forecasts[["q10", "q50", "q90"]].mean().tolist() == pytest.approx([-1, 0, 2])


@pytest.mark.parametrize("other", ["TFT", "TFT-median", "TFT-hi-80"])
def test_the_columns_of_two_models_are_not_merged(other):
    with pytest.raises(cfbench.CfbenchError, match="several models: 'NHITS', 'TFT'"):
        nixtla(**{"NHITS-lo-80": -1.0, "NHITS-median": 0.0, "NHITS-hi-80": 1.0, other: 5.0})
