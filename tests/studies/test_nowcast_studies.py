import numpy as np
import pandas as pd
import pytest
import torch

from cfbench.data.simulators.drifting_graph import RandomSystems
from cfbench.report import ssm_study_figures
from cfbench.studies import macro, nowcasters
from cfbench.studies.discovery import DiscoveryStudy, f1_terms, pooled
from tests.support import noise


@pytest.mark.parametrize("method", ["Lasso", "windowed Lasso", "Gaussian process"])
def test_a_baseline_finds_a_planted_regression(method):
    values = noise(90, 3)
    values[1:, 1] = 5 + 2 * values[1:, 0] - values[:-1, 2] + 0.05 * noise(89, seed=1)
    task = nowcasters.NowcastTask(values[1:], 84, [1], 1, 40, 0)
    loc, scale = (part[1] for part in task.training.scaling[:2])
    np.testing.assert_allclose(loc + scale * nowcasters.METHODS[method](task)[:, 0], values[85:, 1], atol=0.2)


def test_no_method_sees_the_value_it_nowcasts_or_any_later_row():
    values = RandomSystems(3, 82, edge_probability=1, lags=1).draw(0).values
    changed = values.clone()
    changed[80, 1], changed[81] = 50.0, -20.0
    before, after = (
        nowcasters.nowcasts(nowcasters.NowcastTask(v, 80, [1], 1, 40, 0)) for v in (values, changed)
    )
    for name in nowcasters.METHODS:
        assert torch.equal(before[name][0], after[name][0]), name
        assert not torch.equal(before[name][1], after[name][1]), name


def test_f1_counts_a_reversed_edge_as_wrong():
    terms = [f1_terms({(0, 1), (2, 1)}, {(0, 1), (1, 2), (0, 2)}), f1_terms({(0, 1)}, {(0, 1)})]
    assert pooled(np.array(terms)) == pytest.approx((4 / 7, 2 / 5, 1))


def test_ratios_are_paired_by_quarter():
    base = np.random.default_rng(0).standard_normal(44)
    errors = pd.DataFrame({name: (1 + at) * base for at, name in enumerate(nowcasters.METHODS)})
    table = macro.ratios(errors.assign(other=base[::-1]), seed=0).set_index("method")
    assert table.loc[macro.BEST, ["ours_over_this", "low", "high"]].tolist() == pytest.approx([0.5] * 3)
    assert (
        table.loc["other", "low"]
        < 0.9
        < table.loc["other", "ours_over_this"]
        < 1.1
        < table.loc["other", "high"]
    )


def test_the_simulation_study_scores_every_method_in_both_settings():
    tables = DiscoveryStudy(sizes=[150], systems=1, variables=3, nowcast_rows=2, saem_iterations=4).run(
        seed=0
    )
    counts = tables["summary.csv"].groupby("metric")["value"].count()
    assert counts.to_dict() == {"f1": 4, "nowcast_rmse": 12}
    assert set(ssm_study_figures.simulation(tables)) == {"f1", "nowcast_rmse"}


def test_the_inflation_study_uses_the_stated_series(data_dir):
    levels = pd.read_csv(data_dir / "macro/us_macro_quarterly.csv", index_col=0)
    inflation = 400 * np.log(levels["GDPCTPI"]).diff()
    tables = macro.InflationStudy(quarters=2).run(seed=0)
    nowcasts = tables["nowcasts.csv"].set_index("quarter")
    np.testing.assert_allclose(nowcasts["actual"], inflation[["2007Q1", "2007Q2"]])
    assert nowcasts.loc["2007Q1", "four-quarter mean"] == pytest.approx(inflation["2006Q1":"2006Q4"].mean())
    summary = tables["summary.csv"].set_index("method")
    error = np.sqrt(np.mean(inflation.diff()[["2007Q1", "2007Q2"]] ** 2))
    assert summary.loc["last value", "rmse"] == pytest.approx(error / inflation["1965Q1":"2006Q4"].std())
    assert len(ssm_study_figures.inflation(tables)["inflation"].axes) == 2
