"""How far a leaderboard repeats itself, and how well what needs no truth predicts it."""

from __future__ import annotations

from itertools import combinations

import numpy as np
import pandas as pd

from cfbench.evaluation.checks.verdicts import AGREES, FLAGS, UNDECIDED
from cfbench.suite.leaderboard import CLIP, PairedBootstrap, by_model, groups_of, with_relative_mase

FLAGGED = "flagged"
ALARM = {AGREES: 0, UNDECIDED: 1} | dict.fromkeys(FLAGS, 2)
FEWEST_MODELS = 3
LARGE_ERROR = 0.5


def _ranked(scores: pd.DataFrame) -> pd.DataFrame:
    """The scores that count towards the headline, with the clipped logarithm that it averages."""
    (_, some), *_ = groups_of(with_relative_mase(scores))
    return some.assign(log_error=np.log(some["effect_error"].clip(*CLIP)))


def _spearman(first: pd.Series, second: pd.Series) -> float:
    return pd.concat([first, second], axis=1).corr("spearman", min_periods=FEWEST_MODELS).iloc[0, 1]


def predictors(scores: pd.DataFrame) -> pd.DataFrame:
    """Spearman's correlation over models, between each signal's badness and the effect's error.

    `on_a_task` is its mean over tasks and seeds. `over_the_suite` holds each model's mean rank in the signal
    against its causal skill.
    """
    scores = _ranked(scores)
    # Disagreement between bootstrap weights is not ranked against that between seeds.
    sources = scores.loc[scores["disagreement"].notna(), "replicas_differ_by"]
    signals = {
        "accuracy": scores["relative_mase"],
        "disagreement": scores["disagreement"].where(scores["replicas_differ_by"].isin(sources.mode()[:1])),
        "verdict": scores["verdict"].map(ALARM).astype(float),
    }
    errors, bootstrap, rows = by_model(scores, "log_error"), PairedBootstrap(scores), []
    for name, signal in signals.items():
        values = by_model(scores.assign(signal=signal), "signal")
        each = pd.Series({cell: _spearman(values.loc[cell], errors.loc[cell]) for cell in values.index})
        overall = _spearman(values.rank(axis=1, pct=True).mean(), errors.mean())
        rows.append((name, int(values.notna().any().sum()), overall, *bootstrap.mean(each)))
    table = pd.DataFrame(rows, columns=["signal", "models", "over_the_suite", "on_a_task", "low", "high"])
    return table.dropna(subset="on_a_task")


def errors_by_verdict(scores: pd.DataFrame) -> pd.DataFrame:
    scores = _ranked(scores)
    errors = scores.groupby(scores["verdict"].where(~scores["verdict"].isin(FLAGS), FLAGGED))["effect_error"]
    table = errors.agg(cases="size", median_error="median", large_errors=lambda e: (e > LARGE_ERROR).mean())
    return table.loc[[name for name in (AGREES, UNDECIDED, FLAGGED) if name in table.index]].reset_index()


def seed_agreement(scores: pd.DataFrame) -> pd.DataFrame:
    """Spearman's correlation between the causal skills under two seeds, over the models that have both."""
    logs = _ranked(scores).pivot_table(index="model", columns="seed", values="log_error")
    rows = [(a, b, len(logs[[a, b]].dropna()), _spearman(logs[a], logs[b])) for a, b in combinations(logs, 2)]
    return pd.DataFrame(rows, columns=["seed", "other_seed", "models", "spearman"]).dropna()
