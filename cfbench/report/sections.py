"""The sections that the reports of one run and of many share.

Where a section has a part for each dataset, it takes them by the ending of their files' names.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from cfbench.evaluation.doses import curves
from cfbench.report import audit_figures, audit_tables
from cfbench.report.comparison import Comparison, select
from cfbench.report.exports import ReportTable
from cfbench.report.findings import HEADLINE
from cfbench.report.page import Picture, Section
from cfbench.report.series import Ranking

FOOTNOTE = (
    "“The paper” is Vankadara and others, Causal Forecasting: Generalization Bounds for Autoregressive "
    "Models. The command “cfbench report runs=DIR” compares runs, and writes the figures as PDF."
)
GLOSSARY = """\
Replicas: copies of one model, fitted to the same data with different random draws. Where their forecasts
differ, at least one is wrong. Where they agree, all may still be wrong.

observational: the histories as they are.

within_ts: the last value before the forecast is replaced by an earlier value of the same series.

across_ts: it is replaced by another series' value. Where series differ in size, this mostly tests a mismatch
of units; across_ts_scaled first maps the value to the receiving series' mean and deviation.

Scaled disagreement: for each series, the root mean square difference between two replicas' mean forecasts
÷ the series' mean absolute value; then the median over series. 0.05 is 5% of a series' size.

Mean and pooled disagreement are in the data's units: the mean over series of that root mean square (the
paper's Definition 5.1), and the root of the mean square over all series (the paper's script).

Response: as scaled disagreement, between one replica's forecasts with and without the intervention. A model
that ignores an intervention disagrees least, so read the two together.

Dose: the median size of the edit, in the series' standard deviations.

Causal RMSE: the true error under a condition, known only on simulators. Its floor needs no truth: it is the
least error that the replicas' spread allows.

MASE: the absolute error ÷ that of repeating the last season on the history. wQL: the weighted quantile loss.
For both, lower is better."""
TERMS = Section("Terms", points=GLOSSARY.split("\n\n"), folded=True)


def example(rankings: Mapping[str, Ranking | None]) -> Section:
    pictures = [
        Picture(
            f"example{ending}",
            f"{_whose(ranking)}: series {ranking.example_rank + 1:,} of {len(ranking.ids):,}, ranked by "
            f"{ranking.criterion}. Lines are mean forecasts, and bands 80% intervals.",
            ranking.example,
        )
        for ending, ranking in rankings.items()
        if ranking
    ]
    return Section("An example", "As in the paper's Figure 1: without and with an intervention.", pictures)


def worst(rankings: Mapping[str, Ranking | None]) -> Section:
    blocks: list[ReportTable | Picture] = []
    for ending, ranking in rankings.items():
        if ranking and len(ranking.ids) > 1:
            caption = f"{_whose(ranking)}: the worst series, each in its worst test window."
            blocks += [Picture(f"worst_series{ending}", caption, ranking.worst)]
            blocks += [ranking.table(f"worst_series{ending}")]
    return Section("The worst series", blocks=blocks)


def _whose(ranking: Ranking) -> str:
    return f"{ranking.results.table['model'].iloc[0]} on {ranking.dataset.name}"


def disagreement(comparison: Comparison, drawn: Sequence[Comparison]) -> Section:
    text = (
        "As in the paper's Figure 4: how far the replicas' forecasts lie apart, beside their error. The "
        "paper's script looks at the second step only, and the whole horizon can tell another story."
    )
    caption = (
        "RMSE and pooled disagreement are in the data's units, so the largest series rule them; the scaled "
        "one is a median over series. Whiskers are standard deviations over seeds, or a run's 95% intervals."
    )
    blocks: list[ReportTable | Picture] = []
    replicated = [
        p.on(p.datasets[0], list(select(p.values, HEADLINE)["model"])) for p in drawn if p.has(HEADLINE)
    ]
    if replicated:
        blocks.append(Picture("disagreement", caption, partial(audit_figures.disagreement, replicated)))
    if comparison.has(HEADLINE):
        blocks += audit_tables.disagreements(comparison)
    return Section("Disagreement", text, blocks)


def width(comparison: Comparison) -> Section:
    text = "As in the paper's Tables 1 and 2: whether a model itself grows less sure under an intervention."
    return Section("Width", text, [audit_tables.widths(comparison)] if comparison.has("width80") else [])


def by_step(parts: Mapping[str, Comparison]) -> Section:
    pictures = [
        Picture(
            f"by_step{ending}",
            f"Each step of the horizon on {part.datasets[0]}."
            + " Bands are standard deviations over seeds." * bool((part.values["runs"] > 1).any()),
            partial(audit_figures.by_step, part),
        )
        for ending, part in parts.items()
        if any(map(part.has, audit_figures.STEPWISE))
    ]
    return Section("By horizon step", blocks=pictures)


def doses(parts: Mapping[str, Comparison]) -> Section:
    pictures = [
        Picture(
            f"dose_response{ending}",
            f"Each size of intervention on {part.datasets[0]}, with 95% intervals.",
            partial(audit_figures.dose_response, sized),
        )
        for ending, part in parts.items()
        if len(sized := curves(part.values[part.values["metric"].isin(audit_figures.BY_DOSE)]))
    ]
    return Section("Dose and response", blocks=pictures)


def every_metric(comparison: Comparison) -> Section:
    return Section("Every metric", blocks=[audit_tables.every_metric(comparison)], folded=True)
