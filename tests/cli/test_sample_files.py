"""Each file in tests/inputs has the outcome that its name promises, with every model."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cfbench
from cfbench.cli.main import main
from tests.support import OWN_MODELS, built

INPUTS = Path(__file__).parents[1] / "inputs"
every_model = pytest.mark.parametrize("model", OWN_MODELS)


@cache
def audited(model, name):
    brief = {"training": cfbench.Training(max_steps=5), "samples": 10, "workers": 1}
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


@pytest.mark.parametrize("name", named("refused"))
def test_a_faulty_file_is_refused_by_name_before_any_model_is_fitted(name, tmp_path, capsys):
    settings = ["dataset=file", f"dataset.path={INPUTS / name}.csv", "dataset.horizon=7", f"out={tmp_path}"]
    assert main(["train", *settings]) == 1
    assert f"{name}.csv" in capsys.readouterr().err and not list(tmp_path.iterdir())
