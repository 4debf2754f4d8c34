"""Chronos-2 and TimesFM with their real weights, against their own libraries."""

import numpy as np
import pandas as pd
import pytest

import cfbench

QUIET = {"interventions": [], "metrics": ["accuracy"], "checks": False}
QUANTILES = ["q10", "q50", "q90"]


def test_chronos_2_gives_what_its_pipeline_gives_with_every_kind_of_covariate(tmp_path):
    chronos = pytest.importorskip("chronos")
    frame = cfbench.Demand(series=3, length=90).load(0).panel.to_frame()
    frame = frame.assign(
        promo=frame["promo"].map({0: "no", 1: "yes"}), visits=frame["y"].shift(1).bfill(), area=1
    )
    roles = {"known": ["price", "promo"], "past": "visits", "static": "area"}
    audit = cfbench.audit(cfbench.Chronos2(), frame, 5, **roles, **QUIET)
    ahead = frame["ds"] > frame["ds"].max() - pd.Timedelta(days=5)
    expected = chronos.Chronos2Pipeline.from_pretrained("amazon/chronos-2").predict_df(
        frame[~ahead].drop(columns="area"),
        frame.loc[ahead, ["unique_id", "ds", "price", "promo"]],
        id_column="unique_id",
        timestamp_column="ds",
        target="y",
        prediction_length=5,
        quantile_levels=[0.1, 0.5, 0.9],
    )
    np.testing.assert_allclose(audit.forecasts[QUANTILES], expected[["0.1", "0.5", "0.9"]], rtol=1e-4)
    assert audit.forecasts["mean"].between(audit.forecasts["q10"], audit.forecasts["q90"]).all()
    assert "Chronos-2 does not use the covariates 'area'." in audit.notes and audit.table.empty
    pd.testing.assert_frame_equal(cfbench.forecast(audit.save(tmp_path)).table, cfbench.forecast(audit).table)


def test_timesfm_gives_what_its_library_gives():
    timesfm = pytest.importorskip("timesfm")
    audit = cfbench.audit(
        cfbench.TimesFM(trained_until="cutoff"), cfbench.Demand(series=2, length=78), **QUIET
    )
    model = timesfm.TimesFM_2p5_200M_torch.from_pretrained(cfbench.TimesFM().weights[0], torch_compile=False)
    flags = dict.fromkeys(["normalize_inputs", "use_continuous_quantile_head", "fix_quantile_crossing"], True)
    model.compile(timesfm.ForecastConfig(max_context=64, max_horizon=128, **flags))
    _, expected = model.forecast(14, list(audit.dataset.train.values.numpy()))
    np.testing.assert_allclose(
        audit.forecasts[["mean", *QUANTILES]], expected[..., [0, 1, 5, 9]].reshape(-1, 4), rtol=1e-4
    )
    assert audit.value("mase") > 0
