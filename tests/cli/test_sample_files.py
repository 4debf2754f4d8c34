"""Each file in tests/inputs has the outcome that its name promises, with every model."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cfbench
from cfbench.cli.main import main
from cfbench.evaluation.metrics import CausalError, standard_metrics
from tests.support import OWN_MODELS, built

INPUTS = Path(__file__).parents[1] / "inputs"
every_model = pytest.mark.parametrize("model", OWN_MODELS)


@cache
def audited(model, name):
    brief = {"training": cfbench.Training(max_steps=5), "samples": 10, "workers": 1}
    if model != "var":  # the check and the references read the data alike for every model
        brief |= {"checks": False, "metrics": standard_metrics() | {"causal": CausalError(estimate=False)}}
    return cfbench.audit(built("model", model), INPUTS / f"{name}.csv", 7, **brief)


def named(prefix):
    return sorted(path.stem for path in INPUTS.glob(f"{prefix}_*"))


@every_model
@pytest.mark.parametrize("name", named("same"))
def test_another_way_to_save_gives_the_same_forecasts_and_results(model, name):
    clean, same = audited(model, "clean"), audited(model, name)
    assert set(same.forecasts["unique_id"]) == {"Zürich", "NA", "007"}
    pd.testing.assert_frame_equal(same.forecasts, clean.forecasts)
    pd.testing.assert_frame_equal(same.table.drop(columns="dataset"), clean.table.drop(columns="dataset"))


@every_model
@pytest.mark.parametrize("name", named("runs"))
def test_an_awkward_file_runs(model, name):
    audit = audited(model, name)
    assert np.isfinite(audit.table["value"]).all() and audit.value("mase") > 0
    assert np.isfinite(audit.forecasts[["mean", "q10", "q50", "q90"]]).all(axis=None)
    if name == "runs_negative_values":
        assert audit.forecasts["q10"].min() < 0
    said = {"runs_one_short_series": "'new'", "runs_constant_and_collinear": "MASE leaves out 2 series"}
    assert name not in said or said[name] in " ".join(audit.notes)


@every_model
def test_opening_hours_go_on_into_the_horizon_and_their_pattern_is_forecast(model, tmp_path):
    brief = {"training": cfbench.Training(max_steps=5), "samples": 10, "workers": 1}
    audit = cfbench.audit(built("model", model), INPUTS / "faults/opening_hours.csv", 8, **brief)
    answer = cfbench.whatif(audit.save(tmp_path / "run"), INPUTS / "faults/add_last.csv")
    monday = pd.date_range("2024-03-04 09:00", periods=8, freq="h")
    assert answer.table["ds"].unique().tolist() == monday.tolist()
    assert audit.value("mase") < 1.5 or model == "last_value"


@pytest.mark.parametrize(
    ("name", "freq", "edited", "ahead"),
    [
        ("before_1677", None, "1599-01-01", "1600-01-01 00:00:00"),
        ("semi_monthly", "listed", "2023-12-15", "2024-01-01 00:00:00"),
        ("epi_week53", "listed", "2015W52", "201601"),
    ],
)
def test_another_calendar_goes_through_training_a_what_if_and_loading(name, freq, edited, ahead, tmp_path):
    data = ["dataset=file", f"dataset.path={INPUTS}/faults/{name}.csv", f"dataset.freq={freq or 'null'}"]
    assert main(["train", "model=var", *data, "dataset.horizon=3", f"out={tmp_path}/run"]) == 0
    (tmp_path / "add.csv").write_text(f"start,end,op,value\n{edited},{edited},add,5\n")
    assert main(["whatif", f"run={tmp_path}/run", f"scenario={tmp_path}/add.csv", f"out={tmp_path}/a"]) == 0
    assert str(cfbench.load(tmp_path / "a").table["ds"][0]) == ahead


@pytest.mark.parametrize("name", named("refused"))
def test_a_faulty_file_is_refused_by_name_before_any_model_is_fitted(name, tmp_path, capsys):
    settings = ["dataset=file", f"dataset.path={INPUTS / name}.csv", "dataset.horizon=7", f"out={tmp_path}"]
    assert main(["train", *settings]) == 1
    assert f"{name}.csv" in capsys.readouterr().err and not list(tmp_path.iterdir())
