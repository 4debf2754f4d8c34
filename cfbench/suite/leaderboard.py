"""From each model's scores on each task and seed to its skills, as fev sums up errors (Shchur et al. 2025):

    skill = 1 − geometric mean of clip(error ÷ the baseline's error, 0.01, 100)

For `causal_skill` the baseline predicts no effect, and for `accuracy_skill` it is seasonal naive.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations

import numpy as np
import pandas as pd

from cfbench.randomness import numpy_stream
from cfbench.suite.scores import METRICS
from cfbench.suite.tasks import ALL, FAMILIES, HALVES, HIDDEN

COLUMNS = ["model", "task", "metric", "value", "low", "high"]
CLIP = (0.01, 100.0)
SKILLS = {"causal_skill": "effect_error", "accuracy_skill": "relative_mase"}
COVERAGES = ("coverage80", "coverage80_intervened")
DRAWS, FEWEST_TASKS = 2000, 4  # fewer tasks get no interval


def with_relative_mase(scores: pd.DataFrame) -> pd.DataFrame:
    endings = ("", "_low", "_high")
    return scores.assign(**{f"relative_mase{e}": scores[f"mase{e}"] / scores["naive_mase"] for e in endings})


def groups_of(scores: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Tasks with a hidden cause count in no other group: no model can be right there from the data alone."""
    fair = scores[~scores["hidden_cause"]]
    groups = {ALL: fair} | {half: fair[fair["half"] == half] for half in HALVES}
    groups |= {family: fair[fair["family"] == family] for family in FAMILIES}
    groups[HIDDEN] = scores[scores["hidden_cause"]]
    return ((name, rows) for name, rows in groups.items() if len(rows))


class PairedBootstrap:
    """It draws tasks, and seeds within each. Every model gets the same draws."""

    def __init__(self, scores: pd.DataFrame) -> None:
        tasks, seeds = (np.sort(scores[key].unique()) for key in ("task", "seed"))
        self.cells, self.has_interval = pd.MultiIndex.from_product([tasks, seeds]), len(tasks) >= FEWEST_TASKS
        generator = numpy_stream("leaderboard")
        repeats = generator.multinomial(len(tasks), np.full(len(tasks), 1 / len(tasks)), DRAWS)
        counts = generator.multinomial(repeats * len(seeds), np.full(len(seeds), 1 / len(seeds)))
        self.counts = counts.reshape(DRAWS, -1)

    def mean(self, values: pd.Series) -> np.ndarray:
        """[3]: the mean of values by task and seed, and its 95% interval. NaN is left out."""
        cells = values.reindex(self.cells).to_numpy(float)
        counts = self.counts * ~np.isnan(cells)
        counts = counts[counts.any(1)]
        if not (self.has_interval and len(counts)):
            return np.array([values.mean(), np.nan, np.nan])
        draws = counts @ np.nan_to_num(cells) / counts.sum(1)
        return np.array([values.mean(), *np.quantile(draws, [0.025, 0.975])])


def by_model(scores: pd.DataFrame, column: str) -> pd.DataFrame:
    """Tasks and seeds down, models across."""
    return scores.pivot(index=["task", "seed"], columns="model", values=column)


def leaderboard(scores: pd.DataFrame) -> pd.DataFrame:
    """The rows of leaderboard.csv: groups of tasks, then single ones, with the best model first."""
    scores, rows = with_relative_mase(scores), list[tuple]()
    for group, some in groups_of(scores):
        bootstrap = PairedBootstrap(some)
        for skill, error in SKILLS.items():
            for model, logs in np.log(by_model(some, error).clip(*CLIP)).items():
                value, high, low = 1 - np.exp(bootstrap.mean(logs))
                rows.append((model, group, skill, value, low, high))
        for metric in COVERAGES:
            rows += [
                (model, group, metric, *bootstrap.mean(own)) for model, own in by_model(some, metric).items()
            ]
    ranking = [row[0] for row in sorted(rows[: scores["model"].nunique()], key=lambda row: -row[3])]
    each = scores.groupby(["model", "task"], sort=False)
    for metric in ("relative_mase", *METRICS):
        # Each seed's interval is over its series, and this one holds them all.
        low, high = each[f"{metric}_low"], each[f"{metric}_high"]
        has_all = low.count() == low.size()
        parts = [each[metric].mean(), low.min().where(has_all), high.max().where(has_all)]
        rows += [(*key, metric, *figures) for key, *figures in pd.concat(parts, axis=1).itertuples()]
    table = pd.DataFrame(rows, columns=COLUMNS).dropna(subset="value")
    order = {"model": ranking, "task": list(dict.fromkeys([*table["task"]]))}
    return table.sort_values(list(order), key=lambda c: c.map(order[c.name].index), ignore_index=True)


def win_rates(scores: pd.DataFrame) -> pd.DataFrame:
    """The share of tasks and seeds on which a model errs less than a rival. A tie counts half."""
    (_, some), *_ = groups_of(with_relative_mase(scores))
    bootstrap, rows = PairedBootstrap(some), []
    for metric in SKILLS.values():
        errors = by_model(some, metric)
        for model, rival in permutations(errors, 2):
            wins = (np.sign(errors[rival] - errors[model]) + 1) / 2
            rows.append((model, rival, metric, *bootstrap.mean(wins)))
    return pd.DataFrame(rows, columns=["model", "rival", *COLUMNS[2:]])
