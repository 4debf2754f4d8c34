"""Forecasting as a routine: newer rows, new series, past origins and training on everything."""

import numpy as np
import pandas as pd
import pytest

import cfbench
from cfbench.cli.main import main
from cfbench.errors import InputError, RunError
from tests.api.shops import CUT, DATES, HORIZON, fitted, plan, sales

ALL = sales()
OLD, NEW = ALL[ALL["date"] <= DATES[-11]], ALL[ALL["date"] > DATES[-11]]
MODELS = {
    "var": cfbench.VAR(),
    "anchored": cfbench.Anchored(),
    "ssm": cfbench.SSM(),
    "ridge": cfbench.Ridge(),
    "deepar": cfbench.DeepAR(),
    "corrected": cfbench.Corrected(cfbench.VAR(), "price"),
}


@pytest.fixture(scope="module")
def run():
    return fitted(cfbench.VAR(), OLD, windows=0)


def same(one, other):
    pd.testing.assert_frame_equal(one.table, other.table)


@pytest.mark.parametrize("name", MODELS)
def test_new_series_are_forecast_and_leave_the_others_as_they_were(name, tmp_path):
    audit = fitted(MODELS[name], OLD, training=cfbench.Training(150), replicas=1)
    assert cfbench.forecast(audit).table["mean"].equals(cfbench.whatif(audit, CUT).table["plain"])
    opened = ALL.query("store == 'north' and date >= '2024-04-01'").assign(
        store="east", units=lambda t: 3 * t["units"]
    )
    more, folder = pd.concat([NEW, opened]), audit.save(tmp_path)
    found = cfbench.forecast(folder, more, plan(3.0)).table
    is_new = found["unique_id"].str.startswith("east")
    pd.testing.assert_frame_equal(
        found[~is_new].reset_index(drop=True), cfbench.forecast(audit, NEW, plan(3.0)).table, rtol=1e-5
    )
    np.testing.assert_allclose(found.loc[is_new, "mean"], 300, rtol=0.2)
    answer = cfbench.whatif(folder, CUT, plan(3.0), data=more, by="store").by_group.set_index("store")
    assert answer.loc["east", "relative"] == pytest.approx(0.9**-2 - 1, rel=0.3)
    assert answer.loc["east", "low"] < answer.loc["east", "effect"] < answer.loc["east", "high"]


def test_newer_rows_give_what_the_same_model_gives_on_the_whole_history(run):
    whole = fitted(cfbench.VAR(), ALL, windows=0)
    as_if_held_out = cfbench.audit(
        cfbench.VAR(), ALL, 10, known="price", static="cost", interventions=[], metrics=[], checks=False
    )
    assert as_if_held_out.dataset.train.values.equal(run.dataset.train.values)
    found = cfbench.forecast(run, NEW)
    assert list(found.table) == ["unique_id", "ds", "mean", "q10", "q50", "q90"]
    assert found.table["ds"].equals(cfbench.forecast(whole).table["ds"])
    naive = fitted(cfbench.SeasonalNaive(), OLD)
    same(cfbench.forecast(naive, NEW), cfbench.forecast(fitted(cfbench.SeasonalNaive(), ALL)))
    same(found, cfbench.forecast(run, ALL.sample(frac=1, random_state=0).rename(columns=str.upper)))


def test_one_new_date_will_do(run):
    found = cfbench.forecast(run, NEW[NEW["date"] == DATES[-10]])
    assert found.table["ds"].min() == DATES[-9] and "adds 6 value(s)" in found.notes[0]


@pytest.mark.parametrize("name", ["var", "anchored", "ssm", "ridge", "corrected"])
def test_a_new_series_with_one_value_stays_near_it(name):
    first = NEW[-1:].assign(store="east", price=3.0, units=50.0)
    found = cfbench.forecast(fitted(MODELS[name], OLD, replicas=1), pd.concat([NEW, first]), plan(3.0)).table
    np.testing.assert_allclose(found.loc[found["unique_id"].str.contains("east"), "q50"], 50, rtol=0.5)


def test_a_wide_table_and_a_new_category_are_joined():
    frame = pd.DataFrame(
        {"ds": DATES, "a": np.arange(200.0), "b": 5.0, "sky": ["sun", "rain"] * 99 + ["fog"] * 2}
    )
    audit = cfbench.audit(
        cfbench.SeasonalNaive(), frame[:190], 3, known="sky", interventions=[], checks=False
    )
    found = cfbench.forecast(audit, frame[190:])
    assert found.table["mean"].tolist() == [193, 194, 195, 5, 5, 5]
    assert any("never showed sky = 'fog'" in note for note in found.notes)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (NEW.drop(columns="price"), "trained with 'price', but this has only"),
        (NEW.rename(columns={"units": "revenue"}), "forecasts 'units', but this has 'revenue'"),
        (NEW.assign(price="dear"), "'price' held numbers in the run"),
        (ALL[ALL["date"].dt.dayofweek == 0], "7 or more steps apart, so it has another frequency"),
        (
            NEW.assign(date=DATES[-1] + pd.to_timedelta(np.arange(len(NEW)) % 10, "h")),
            "not on the data's clock",
        ),
        (NEW.query("store == 'west'").drop(columns="store"), "trained with 'store'"),
        (NEW[:0], "no rows"),
    ],
)
def test_newer_data_of_another_kind_is_refused(run, data, message):
    with pytest.raises(InputError, match=message):
        cfbench.forecast(run, data)


@pytest.mark.parametrize(
    ("data", "note"),
    [
        (ALL.assign(units=ALL["units"].mask(ALL.index < 3, 1.0)), "revises earlier values (3 of units)"),
        (NEW.assign(weather=1), "'weather' is not used"),
        (NEW[NEW["date"] > DATES[-8]], "starts 3 step(s) late"),
        (NEW[NEW["store"] != "west"], "Left out, as they ended before"),
    ],
)
def test_what_differs_in_newer_data_is_told(run, data, note):
    assert note in " ".join(cfbench.forecast(run, data).notes)
    assert note not in " ".join(cfbench.forecast(run, ALL).notes)


def test_an_origin_uses_no_later_outcome_and_says_when_training_did(run):
    origin, spoilt = DATES[-6], ALL.assign(units=ALL["units"].mask(ALL["date"] > DATES[-6], 1e6))
    answer = cfbench.whatif(run, CUT, data=ALL, origin=origin)
    same(answer, cfbench.whatif(run, CUT, data=spoilt, origin=origin))
    same(answer, cfbench.whatif(run, CUT, ALL, data=ALL[ALL["date"] <= origin]))
    assert "trained on" not in " ".join(answer.warnings)
    earlier = cfbench.whatif(run, CUT, origin="2024-03")
    assert earlier.table["ds"].min() == pd.Timestamp("2024-04-01")
    assert (
        f"trained on data up to {DATES[-11]:%F}, so it has seen what followed 2024-03-31"
        in earlier.warnings[0]
    )
    with pytest.raises(InputError, match="origin must lie within the data"):
        cfbench.forecast(run, origin="2025-01-01")


@pytest.mark.parametrize("model", [cfbench.Anchored(), lambda history, horizon: history[:, -horizon:]])
def test_a_series_that_begins_after_the_origin_is_left_out(model):
    audit = fitted(model, ALL[(ALL["store"] != "west") | (ALL["date"] > "2024-05-01")])
    found = cfbench.forecast(audit, origin="2024-04-01")
    ids = found.table["unique_id"]
    assert any(note.startswith("Left out, as they had not begun") for note in found.notes)
    assert ids.nunique() == 4 and not ids.str.contains("west").any()


def test_a_refit_forecasts_as_a_training_on_everything_and_is_never_scored(tmp_path):
    audit = fitted(cfbench.VAR(), ALL, refit=True, metrics=["accuracy"], out=tmp_path / "run")
    everything, held_out = (
        fitted(cfbench.VAR(), ALL, windows=0),
        fitted(cfbench.VAR(), ALL, metrics=["accuracy"]),
    )
    again = cfbench.evaluate(audit.path, out=tmp_path / "again")
    for one in (audit, audit.path, again.path):
        same(cfbench.forecast(one), cfbench.forecast(everything))
    same(again, held_out)
    assert not cfbench.forecast(held_out).table.equals(cfbench.forecast(everything).table)


def test_the_routine_on_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    OLD.to_csv("old.csv", index=False)
    NEW.to_csv("new week.csv", index=False)
    data = ["dataset=file", "dataset.path=old.csv", f"dataset.horizon={HORIZON}", "dataset.known=[price]"]
    assert main(["train", "model=var", *data, "dataset.windows=0", "out=run"]) == 0
    assert "can be used for what-if questions about price" in capsys.readouterr().out
    assert main(["forecast", "run=run", "data=new week.csv", "out=next"]) == 0
    assert (
        "Forecasts of units for 6 series and 4 steps, from 2024-07-19 to 2024-07-22."
        in capsys.readouterr().out
    )
    assert cfbench.load("next").table["mean"].equals(cfbench.forecast("run", "new week.csv").table["mean"])
    NEW.assign(units=1).to_csv("new week.csv", index=False)
    with pytest.raises(RunError, match="Nothing was overwritten"):
        cfbench.forecast("run").save("next")
    assert main(["forecast", "run=run", "data=new week.csv", "out=next"]) == 1
