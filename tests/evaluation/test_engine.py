import pytest
import torch

from cfbench import VAR, SeasonalNaive
from cfbench.data.edits import Edit
from cfbench.data.simulators.seasonal_ar import SeasonalAR
from cfbench.data.windows import hold_out
from cfbench.errors import InputError, ModelError
from cfbench.evaluation.audit import AuditSettings, audit
from cfbench.evaluation.interventions import Intervention, standard_interventions
from cfbench.evaluation.metrics import standard_metrics
from cfbench.models.interface import FitSettings, Forecast, Replica
from cfbench.specs import describe
from tests.support import built, config_of, noise, panel_of


@pytest.fixture(scope="module")
def simulated():
    return SeasonalAR(series=60, length=200, horizon=6, windows=2, season=4).load(0)


@pytest.fixture(scope="module")
def replicas(simulated):
    return VAR().fit(simulated.train, FitSettings(6, replicas=3))


class Null(Intervention):
    def edits(self, query, seed, window):
        rows = torch.arange(query.history.series)
        return [Edit(rows, torch.full_like(rows, -1), query.history.values[:, -1])]


def metrics_of(results, condition):
    return set(results.table[results.table["condition"] == condition]["metric"])


def test_tables_have_the_promised_columns(simulated, replicas):
    results = audit("var", replicas, simulated, AuditSettings())
    assert ",".join(results.table) == "dataset,model,condition,metric,value,low,high"
    assert ",".join(results.forecasts) == "unique_id,cutoff,ds,condition,replica,mean,q10,q50,q90"
    assert len(results.forecasts) == 60 * 2 * 6 * 4 * 3
    dates = simulated.panel.to_frame().query("unique_id == 's00'")["ds"].tolist()
    assert results.forecasts["ds"][:12].tolist() == dates[-12:]
    assert results.forecasts["cutoff"][:12].tolist() == [dates[-13]] * 6 + [dates[-7]] * 6
    headline = results.changes.query("metric == 'disagreement_scaled'")
    assert ((headline["kind_low"] < headline["low"]) & (headline["high"] < headline["kind_high"])).all()


def test_a_null_intervention_repeats_the_observational_rows(simulated, replicas):
    results = audit("var", replicas, simulated, AuditSettings({"null": Null()}))
    assert results.value("response", "null") == results.value("dose", "null") == 0
    assert results.changes[["ratio", "low", "high"]].dropna().to_numpy() == pytest.approx(1)


def test_a_model_agrees_with_itself_exactly(simulated, replicas):
    results = audit("var", replicas[:1] * 3, simulated, AuditSettings())
    assert (results.table.query("metric.str.startswith('disagreement')")["value"] == 0).sum() == 12


def test_metrics_that_do_not_apply_have_no_row():
    dataset = hold_out("real", panel_of(noise(3, 40)), 4)
    results = audit("naive", SeasonalNaive().fit(dataset.train, FitSettings(4)), dataset, AuditSettings())
    assert {"rmse", "mase", "wql", "coverage80", "width80"} <= metrics_of(results, "observational")
    assert metrics_of(results, "within_ts") == {"width80", "response", "dose", "causal_rmse_estimate"}
    assert not results.table["metric"].str.contains("disagreement").any()
    assert results.table[["low", "high"]].isna().all(axis=None)


def test_the_floor_stays_under_the_true_error(simulated, replicas):
    results = audit("var", replicas, simulated, AuditSettings())
    for condition in results.table["condition"].unique():
        floor, excess, whole = (
            results.value(f"causal_rmse{end}", condition) for end in ("_floor", "_excess", "")
        )
        assert 0 < floor < excess < whole


class Broken(Replica):
    def forecast(self, query, uniforms):
        return Forecast(
            torch.zeros(query.history.series, query.horizon).index_fill(0, torch.tensor(7), torch.nan), None
        )


def test_a_forecast_of_nan_names_the_series(simulated):
    with pytest.raises(ModelError, match="s07"):
        audit("broken", [Broken()], simulated, AuditSettings())


@pytest.mark.parametrize("settings", [{"samples": 1}, {"samples": 10**6}, {"seed": -1}, {"samples": 2.5}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        AuditSettings(**settings)


@pytest.mark.parametrize(
    ("group", "standard"), [("intervention", standard_interventions), ("metric", standard_metrics)]
)
def test_python_and_the_command_line_have_the_same_defaults(group, standard):
    names = next(entry[group] for entry in config_of(".", "train")["defaults"] if group in entry)
    assert describe({name: built(group, name)[name] for name in names}) == describe(standard())
