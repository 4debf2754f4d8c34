import numpy as np
import pytest

from cfbench.report import bounds_figures, style
from cfbench.studies import bounds, bounds_tables
from cfbench.studies.bounds_design import Design


@pytest.fixture(scope="module")
def rows():
    return bounds.run(Design(80, [2, 3], estimators=["ols", "ridge"]))


def test_each_panel_shows_its_own_processes(rows):
    figure = bounds_figures.risk_scatter(rows)
    assert figure.get_suptitle() == "n = 100, ω = 1, last value set"
    assert [axes.get_title() for axes in figure.axes[:4]] == [
        "OLS, AR(2)",
        "OLS, AR(3)",
        "Ridge, AR(2)",
        "Ridge, AR(3)",
    ]
    expected = rows.query("estimator == 'ridge' and order == 2").sort_values("kappa")
    np.testing.assert_array_equal(
        figure.axes[2].collections[0].get_offsets(), expected[["statistical", "causal"]]
    )


def test_the_sharp_bound_is_drawn_between_the_gap_and_the_papers(rows):
    for axes in bounds_figures.gap_against_kappa(bounds_tables.buckets(rows)).axes:
        line = {line.get_label(): line.get_ydata() for line in axes.lines}
        assert (line["Largest gap"] <= line["Sharp bound"]).all()
        assert (line["Sharp bound"] < line["Proposition 1"]).all()


def test_the_histogram_counts_every_process(rows):
    for axes in bounds_figures.gap_histogram(rows).axes:
        assert [np.nansum(steps.get_data().values) for steps in axes.patches] == [80, 80]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "design", [Design(1, 1, estimators="ols"), Design(30, 5, n=6, omega=1000, estimators="ols")]
)
def test_gaps_of_zero_and_overflowing_risks_are_drawn(design):
    rows = bounds.run(design)
    figures = [bounds_figures.gap_against_kappa(bounds_tables.buckets(rows))]
    figures += [
        draw(rows)
        for draw in (
            bounds_figures.risk_scatter,
            bounds_figures.gap_histogram,
            bounds_figures.gap_by_sample_size,
        )
    ]
    assert all(style.render(figure).startswith(b"\x89PNG") for figure in figures)
