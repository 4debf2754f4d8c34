"""A leaderboard in words, and the table that leads it."""

from __future__ import annotations

import math

import pandas as pd

from cfbench.report.summary import counted, with_and
from cfbench.suite.signals import LARGE_ERROR
from cfbench.suite.standings import Standings
from cfbench.suite.tasks import HIDDEN

SIGNALS = {"accuracy": "plain accuracy", "disagreement": "disagreement", "verdict": "the verdict"}
SCALE = (
    "Causal skill is 1 for the true effect and 0 for predicting none. Accuracy skill is 0 for seasonal "
    "naive. Intervals are 95%, over tasks and seeds."
)


def figure(value: float, low: float = math.nan, high: float = math.nan) -> str:
    """To two decimals."""
    if math.isnan(value):
        return ""
    shown = [f"{round(one, 2) + 0.0:.2f}" for one in (value, low, high)]
    return shown[0] if math.isnan(low) else "{} [{}, {}]".format(*shown)


def percent(share: float) -> str:
    return "" if math.isnan(share) else f"{share:.0%}"


def subtitle(standings: Standings) -> str:
    tasks, seeds = (standings.scores[key].nunique() for key in ("task", "seed"))
    return f"{standings.suite}: {counted(tasks, 'task')}, {counted(seeds, 'seed')}"


def ranking(standings: Standings) -> pd.DataFrame:
    """As text, the best model first."""
    causal, accuracy, covered = (
        standings.of(metric) for metric in ("causal_skill", "accuracy_skill", "coverage80_intervened")
    )
    cells = {
        "model": standings.models,
        "causal skill": [figure(*row) for row in causal.to_numpy()],
        "accuracy skill": [figure(*row) for row in accuracy.to_numpy()],
        "80% coverage under intervention": list(map(percent, covered["value"])),
    }
    return pd.DataFrame(cells)


def findings(standings: Standings) -> list[str]:
    best, *others = standings.models
    causal, accuracy = standings.of("causal_skill"), standings.of("accuracy_skill")["value"]
    skill = causal.loc[best]
    left = 1 - skill["value"]
    meaning = (
        f"on a typical task it misses the true effect by {left:.0%}"
        if round(left, 2) < 1
        else "it does no better than predicting no effect"
    )
    if not others:
        return [f"{best} has a causal skill of {figure(*skill)}: {meaning}.", *_weakest(standings, best)]
    told = [
        f"{best} gets interventions most nearly right, with a causal skill of {figure(*skill)}: {meaning}."
    ]
    wins = standings.win_rates.set_index(["metric", "model", "rival"]).loc["effect_error", best, others[0]]
    doubt = "" if wins["low"] > 0.5 else ", which may be chance"
    told.append(f"It beats {others[0]}, the next, on {percent(wins['value'])} of the tasks{doubt}.")
    if (top := accuracy.idxmax()) != best:
        told.append(
            f"The most accurate model is {top}, with an accuracy skill of {figure(accuracy[top])} against "
            f"{figure(accuracy[best])}. Its causal skill is {figure(causal.loc[top, 'value'])}."
        )
    return told


def _weakest(standings: Standings, model: str) -> list[str]:
    scores = standings.scores
    errors = (
        scores[(scores["model"] == model) & ~scores["hidden_cause"]].groupby("task")["effect_error"].mean()
    )
    worst = errors[errors > LARGE_ERROR].sort_values(ascending=False)
    if worst.empty or len(worst) == len(errors):
        return []
    return [f"It misses over half of the effect on {with_and(list(worst.index))}."]


def what_predicts(standings: Standings) -> list[str]:
    told = []
    if len(found := standings.predictors):
        parts = [f"{figure(row.on_a_task)} for {SIGNALS[row.signal]}" for row in found.itertuples()]
        told.append(f"On one task, the rank correlation with the models' causal skill is {with_and(parts)}.")
    if len(seeds := standings.seed_agreement):
        least = seeds.loc[seeds["spearman"].idxmin()]
        told.append(
            f"Two seeds rank {least['models']:.0f} models with a correlation of {figure(least['spearman'])}"
            f"{' or more' * (len(seeds) > 1)}."
        )
    return told


def notes(standings: Standings) -> list[str]:
    scores, told = standings.scores, []
    if exposed := list(scores.loc[scores["pretrained"] & (scores["family"] == "planted"), "model"].unique()):
        told.append(
            f"{with_and(exposed)} may have been trained on the public series behind the planted tasks, which "
            "would flatter accuracy there."
        )
    seeds = scores.groupby("model")["seed"].nunique()
    if fewer := [model for model in standings.models if seeds[model] < scores["seed"].nunique()]:
        told.append(f"Not every seed was run for {with_and(fewer)}.")
    if standings.headline == HIDDEN:
        told.append("Every task has a hidden cause, so no model can be right from the data alone.")
    return told
