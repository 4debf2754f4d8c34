from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from cfbench.data.clock import Clock
from cfbench.data.panel import Covariate
from cfbench.data.task import Dataset
from cfbench.evaluation.audit import AuditSettings, audit
from cfbench.evaluation.interventions import Change, WithinSeries
from cfbench.evaluation.metrics import Accuracy
from cfbench.models.interface import Forecast, Replica
from cfbench.report.audit_page import audit_figures, audit_report
from cfbench.report.series import Ranking
from tests.support import noise, panel_of

WITHIN = {"within_ts": WithinSeries()}


class LastValue(Replica):
    """Repeats a multiple of the last value, so two of them differ by what an intervention puts there."""

    def __init__(self, factor, quantiles=True):
        self.factor, self.quantiles = factor, quantiles

    def forecast(self, query, uniforms):
        mean = self.factor * query.history.values[:, -1:].expand(-1, query.horizon)
        return Forecast(mean, mean[..., None] + torch.linspace(-1, 1, 9) if self.quantiles else None)


def audited(replicas=None, series=5, horizon=3, windows=2, gaps=False, clock=None, **protocol):
    values = 10 + noise(series, 40)
    values[:, 25 : 25 + 3 * gaps] = torch.nan
    panel = panel_of(values, clock, covariates={"price": Covariate("known", noise(series, 40, seed=1))})
    dataset = Dataset("data", panel, horizon, windows)
    replicas = replicas or [LastValue(1.0), LastValue(1.1)]
    return audit("model", replicas, dataset, AuditSettings(**{"interventions": WITHIN, **protocol})), dataset


def lines(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


@pytest.mark.parametrize(
    "clock", [Clock(), Clock.of_dates(pd.Timestamp("2024-10-26", tz="Europe/Zurich"), "h")]
)
def test_the_worst_series_is_drawn_with_its_own_history_edit_and_forecasts(clock):
    results, dataset = audited(clock=clock)
    values = dataset.panel.values.numpy()
    last = values[:, [33, 36]]  # [series, windows]
    edited = results.edits.pivot(index="unique_id", columns="cutoff", values="value").to_numpy()
    rise = (np.sqrt((edited**2).mean(1)) - np.sqrt((last**2).mean(1))) / np.abs(values[:, :34]).mean(1)
    assert Ranking.of(results, dataset, "within_ts").ids == [
        dataset.panel.ids[row] for row in (-rise).argsort()
    ]

    row, window = rise.argmax(), edited[rise.argmax()].argmax()
    cutoff, edit = 34 + 3 * window, edited[row, window]
    before, after = map(lines, audit_figures(results, dataset)["worst_series"]().axes[:2])
    assert before["history"][-5:, 1] == pytest.approx(values[row, cutoff - 5 : cutoff])
    assert before["what happened"][:, 1] == pytest.approx(values[row, cutoff : cutoff + 3])
    assert before["replica 1"][:, 1] == pytest.approx(1.1 * last[row, window])
    assert after["intervention"].tolist() == [[0, edit]] and after["history"][-1].tolist() == [0, edit]
    assert after["replica 1"] == pytest.approx(np.array([[step, 1.1 * edit] for step in (1, 2, 3)]))
    assert "what happened" not in after  # under an intervention it is not the truth


def test_the_curves_by_step_and_by_dose_are_the_tables_values():
    results, dataset = audited(interventions={"up": Change("shift", [1, 2, 4])})
    draw = audit_figures(results, dataset)
    stepwise = results.by_step.query("metric == 'disagreement_scaled' and condition == 'up=4'")
    assert draw["by_step"]().axes[0].lines[-1].get_xydata() == pytest.approx(
        stepwise[["step", "value"]].to_numpy()
    )
    responses = [[size, results.value("response", f"up={size}")] for size in (1, 2, 4)]
    assert draw["dose_response"]().axes[0].lines[0].get_xydata() == pytest.approx(np.array(responses))


ALL = {"example", "disagreement", "by_step", "worst_series"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("settings", "figures"),
    [
        ({"replicas": [LastValue(1, quantiles=False)]}, ALL - {"disagreement"}),
        ({"replicas": [LastValue(0)] * 7, "series": 1, "horizon": 1, "windows": 1}, ALL - {"worst_series"}),
        ({"interventions": {}, "gaps": True, "series": 2}, ALL),
        ({"metrics": {"accuracy": Accuracy()}, "series": 1}, {"example"}),
        ({"interventions": {"dear": Change("shift", 1, "price", ahead="all")}, "series": 2}, ALL),
    ],
    ids=["one point forecaster", "one value", "no intervention", "accuracy only", "a covariate"],
)
def test_a_page_shows_what_applies(settings, figures):
    report = audit_report(*audited(**settings))
    assert figures <= {picture.name for picture in report.pictures} <= figures | {"effects", "check"}
    html = report.html()
    assert html.index("Finding") < html.index("<table") and "nan" not in "".join(
        t.cells.to_csv() for t in report.tables
    )


def test_a_condition_may_be_named_like_a_column():
    results, dataset = audited(interventions={"model": WithinSeries(), "steps": WithinSeries()})
    summary = audit_report(results, replace(dataset, name="dataset")).tables[1]
    assert list(summary.cells) == ["measure", "observational", "model", "steps"]
