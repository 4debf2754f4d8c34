import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from scipy import stats

from cfbench.evaluation.checks.check import Checks
from cfbench.report import audit_figures, audit_tables
from cfbench.report.comparison import Comparison, Scores
from cfbench.report.comparison_text import headline
from cfbench.report.exports import ReportTable
from cfbench.report.summary import number, with_deviation

HEADLINE = "disagreement_scaled"


def scores(model, mase=1.0, headline=0.1, width=10.0, reach=1.1, by="training seed", dataset="data"):
    """A run whose intervals reach from value ÷ reach to value × reach, and whose plain headline is 0.1."""
    rows = [("observational", "mase", mase), ("observational", "rmse", 5.0)]
    for condition, size in (("observational", 0.1), ("within_ts", headline)):
        rows += [
            (condition, "width80", width),
            (condition, HEADLINE, size),
            (condition, "disagreement", 9 * size),
        ]
    table = pd.DataFrame(rows, columns=["condition", "metric", "value"])
    changes = pd.DataFrame({"condition": ["within_ts"], "metric": HEADLINE, "ratio": headline / 0.1})
    return Scores(
        dataset,
        model,
        by,
        table.assign(low=table["value"] / reach, high=table["value"] * reach),
        changes.assign(low=changes["ratio"] / reach, high=changes["ratio"] * reach),
        pd.concat(table.assign(step=step, value=table["value"] * step / 10) for step in (1, 2, 3)),
        Checks.none().table,
    )


def test_the_papers_tables_are_means_and_deviations_over_seeds():
    runs = [scores("a", width=width, headline=size) for width, size in ((900, 0.2), (940, 0.3), (1100, 0.7))]
    comparison = Comparison.of([*runs, scores("b", mase=0.5)])
    widths = audit_tables.widths(comparison)
    assert widths.cells.to_numpy().tolist() == [
        ["b", "10.0 [9.09, 11.0]", "10.0 [9.09, 11.0]"],
        ["a", "980 ± 106", "980 ± 106"],
    ]
    assert widths.numbers["deviation"].iloc[-1] == pytest.approx(np.std([900, 940, 1100], ddof=1))
    scaled = audit_tables.disagreements(comparison)[0].cells.set_index(["model", "steps"])["within_ts"]
    assert (scaled["a", "all"], scaled["a", "second"]) == ("0.400 ± 0.265", "0.0800 ± 0.0529")


def test_figure_4_draws_those_means_and_deviations():
    comparison = Comparison.of([scores(model, headline=size) for model in "ab" for size in (0.2, 0.4)])
    whole, second, scaled = audit_figures.disagreement([comparison]).axes
    assert sorted(bar.get_width() for bar in whole.patches) == pytest.approx([0.9, 0.9, 2.7, 2.7, 5, 5])
    assert sorted(bar.get_width() for bar in second.patches) == pytest.approx([0.18, 0.18, 0.54, 0.54, 1, 1])
    assert scaled.collections[0].get_segments()[1][:, 0] == pytest.approx([0.3 - 0.02**0.5, 0.3 + 0.02**0.5])


def interval(runs):
    return tuple(Comparison.of(runs).values.query("metric == 'mase'")[["low", "high"]].iloc[0])


def test_equal_seeds_keep_the_bootstraps_interval_and_exact_runs_get_students():
    assert interval([scores("a")] * 3) == pytest.approx((1 / 1.1, 1.1))
    sizes = [1.0, 1.002, 1.001, 1.005]
    students = stats.t.interval(0.95, 3, np.mean(sizes), stats.sem(sizes))
    assert interval([scores("a", mase=size, reach=1) for size in sizes]) == pytest.approx(students, rel=1e-5)
    assert np.isnan(interval([scores("a"), scores("a", reach=np.nan)])).all()


def test_a_signed_metric_gets_an_interval_on_its_own_scale():
    sizes = [-0.5, -0.2, 0.1]
    students = stats.t.interval(0.95, 2, np.mean(sizes), stats.sem(sizes))
    assert interval([scores("a", mase=size, reach=1) for size in sizes]) == pytest.approx(students)


def test_intervals_over_seeds_cover_the_truth():
    # The choice of series moves all seeds alike; training moves each on its own.
    rng, trials, seeds = np.random.default_rng(0), 2000, 5
    values = np.exp(0.08 * rng.normal(size=(trials, 1)) + 0.15 * rng.normal(size=(trials, seeds)))
    reach, like = np.exp(1.96 * 0.08), scores("a")
    tables = (
        pd.DataFrame(
            {"condition": np.arange(trials), "metric": "m", "value": v, "low": v / reach, "high": v * reach}
        )
        for v in values.T
    )
    summed = Comparison.of([like._replace(table=table) for table in tables]).values
    truth = np.exp(0.15**2 / 2)
    assert 0.94 <= ((summed["low"] <= truth) & (truth <= summed["high"])).mean() <= 0.985


def test_bootstrap_replicas_are_not_ranked_against_seeds():
    runs = [
        scores("steady", mase=3, headline=0.1),
        scores("jumpy", mase=2, headline=0.5),
        scores("var", mase=1, headline=0.01, by="bootstrap weights"),
    ]
    comparison = Comparison.of(runs)
    board = audit_tables.leaderboard(comparison).cells
    assert board[["model", "robustness rank"]].to_numpy().tolist() == [
        ["var", "alone [bootstrap weights]"],
        ["jumpy", "2 of 2 [training seed]"],
        ["steady", "1 of 2 [training seed]"],
    ]
    change, best, _ = headline(comparison)
    assert "rises for jumpy (×5.00); it falls for var (×0.100); it shows no clear change for steady" in change
    assert "MASE is 1.00, by var." in best and best.endswith("under within_ts is 0.100, by steady.")
    assert len(audit_figures.accuracy_and_robustness(comparison).axes) == 2
    assert "bootstrap weights for var" in audit_tables.disagreements(comparison)[0].caption


def test_a_verdict_admits_a_close_call_and_a_missing_interval():
    _, best, _ = headline(Comparison.of([scores("a", mase=1), scores("b", mase=1.05)]))
    assert "though the interval of b overlaps" in best
    assert "no interval" in headline(Comparison.of([scores("a", headline=9, reach=np.nan)]))[0]


@pytest.mark.parametrize(
    ("value", "text"), [(0, "0"), (99.97, "100"), (1901.146, "1,901"), (0.02823, "0.0282"), (-2.5, "-2.50")]
)
def test_numbers_have_three_digits(value, text):
    assert number(value) == text


def test_a_deviation_has_the_decimals_of_its_mean():
    assert with_deviation(0.02823, 0.00152) == "0.0282 ± 0.0015"
    assert with_deviation(1.2e-7, 3e-9) == "1.20e-07 ± 3.00e-09"


def table_of(*names):
    cells = pd.DataFrame({"series": names, "a_b": "1.5 ± 0.1"})
    return ReportTable("name", "50% of <x>", "A_caption.", cells, 1, cells)


@pytest.mark.parametrize(
    "name", ["<b>x</b>", "a|b", "*a* _b_ `c`", "[a](b)", r"\alpha $x$", "&amp;", "~~a~~"]
)
def test_markdown_shows_a_name_as_it_is(name):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(table_of(name).exports()["md"])
    inline = [
        [(part.type, part.content) for part in token.children] for token in tokens if token.type == "inline"
    ]
    assert inline == [
        [("text", text)] for text in ("series", "a_b", name, "1.5 ± 0.1", "50% of <x>. A_caption.")
    ]


def test_latex_escapes_every_special_sign():
    latex = table_of("\\input{/x} $1_2^3 & #~%", "[a]\n*").exports()["tex"]
    escaped = r"\textbackslash{}input\{/x\} \$1\_2\textasciicircum{}3 \& \#\textasciitilde{}\%"
    assert rf"{escaped} & 1.5 $\pm$ 0.1 \\" in latex and "{[}a{]} {*} &" in latex
    assert r"\caption{50\% of \textless{}x\textgreater{}. A\_caption.}" in latex and r"{tabular}{lr}" in latex
