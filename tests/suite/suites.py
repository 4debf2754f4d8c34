"""Small suites, and a forecaster that is told the truth."""

import yaml

from cfbench.data.edits import Edit
from cfbench.models.interface import Forecast, Forecaster, Replica

SIZES = {"series": 6, "length": 80, "horizon": 3, "windows": 2}
OWN_PAST = {
    "family": "own_past",
    "half": "development",
    "source": {"_target_": "cfbench.LinearAR", **SIZES},
    "intervention": {"_target_": "cfbench.evaluation.interventions.WithinSeries"},
}
PRICE = {
    "family": "policy",
    "half": "test",
    "relative": True,
    "source": {"_target_": "cfbench.Pricing", **SIZES},
    "intervention": {
        "_target_": "cfbench.evaluation.interventions.random_plans.RandomScale",
        "column": "price",
    },
}


def write_suite(folder, **tasks):
    folder.mkdir(exist_ok=True)
    tasks = tasks or {"lags": OWN_PAST, "prices": PRICE}
    for name, task in tasks.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(task))
    (folder / "own.yaml").write_text(
        yaml.safe_dump({"version": 1, "tasks": [f"{name}.yaml" for name in tasks]})
    )
    return folder / "own.yaml"


class Told(Forecaster, Replica):
    """It has the true plain forecast, and `share` of the true effect."""

    def __init__(self, datasets, share):
        self.datasets, self.share = datasets, share

    def fit(self, train, settings):
        self.dataset = next(one for one in self.datasets if one.train.values.equal(train.values))
        return [self]

    def forecast(self, query, uniforms):
        dataset, length = self.dataset, query.history.length
        plain = dataset.query((length - dataset.cutoff(0)) // dataset.horizon)
        edits = []
        for column in (None, *query.future):
            line = query.timeline(column)
            series, place = ((line - plain.timeline(column)).abs() > 0).nonzero(as_tuple=True)
            edits += [Edit(series, place - length, line[series, place], column)] * bool(len(series))
        before, after = (dataset.oracle.truth(plain, some).mean for some in ([], edits))
        return Forecast(before.lerp(after, self.share), None)
