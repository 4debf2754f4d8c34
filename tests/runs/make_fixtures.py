"""Writes a release's folders for test_formats.py. Run it once, from that release's checkout:

python PATH/make_fixtures.py FOLDER
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from cfbench.cli.main import main

MODELS = {
    "seasonal_naive": "",
    "var": "",
    "anchored": "model.members=2",
    "ssm": "model.log=true",
    "deepar": "model.width=4",
    "wavenet": "model.width=4 model.skip_width=4 model.bins=8",
    "transformer": "model.width=4",
}
DATA = "dataset=file dataset.path=shops.csv dataset.horizon=3"
COVARIATES = "dataset.known=[price,sky] dataset.past=[visits] dataset.static=[size]"
QUICK = "trainer.max_steps=20 samples=8 intervention=[within_ts] report=false"
ASKED = "future=plan.csv scenario=cut.csv samples=8"


def write_inputs():
    """Made-up sales of three shops, with gaps and a covariate of each kind; a plan; and two scenarios."""
    random, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=73)
    rows = pd.MultiIndex.from_product([list("abc"), days], names=["unique_id", "ds"]).to_frame(index=False)
    rows["size"] = rows["unique_id"].map({"a": 1, "b": 2, "c": 4})
    rows["price"] = random.choice([1.6, 1.8, 2.0, 2.4], len(rows))
    rows["sky"] = random.choice(["rain", "sun"], len(rows))
    rows["visits"] = random.poisson(30, len(rows))
    logs = (
        0.3 * (rows["sky"] == "sun") + 0.2 * (rows["ds"].dt.dayofweek > 4) + random.normal(0, 0.1, len(rows))
    )
    rows["y"] = (400 * rows["size"] * rows["price"] ** -2 * np.exp(logs)).round(1)
    rows[rows["ds"] < days[70]].drop([20, 21, 130]).to_csv("shops.csv", index=False)
    rows.loc[rows["ds"] >= days[70], ["unique_id", "ds", "price", "sky"]].to_csv("plan.csv", index=False)
    Path("cut.csv").write_text("column,op,value\nprice,multiply,0.9\n")
    Path("force.csv").write_text("unique_id,op,value\na,multiply,1.2\n")


def commands():
    for model, settings in MODELS.items():
        yield f"train model={model} {settings} {DATA} {COVARIATES} {QUICK} out={model}"
        yield f"whatif run={model} {ASKED} out=answers/{model}"
    yield "discover dataset.path=shops.csv dataset.horizon=3 transform={a:log,b:log_difference} " + (
        "required=[a->c] replicas=2 report=false out=discover"
    )
    yield "whatif run=discover scenario=force.csv samples=8 out=answers/discover"
    yield "evaluate run=var report=false out=evaluate"
    yield "bounds processes=20 orders=[3] estimators=[ols] appendix=none formats=[] out=bounds"
    yield "train experiment=inflation study.quarters=4 figures=null out=study"
    yield "report runs=var formats=[] out=report"


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    write_inputs()
    for command in commands():
        assert main(command.split()) == 0, command
    for picture in [*Path().rglob("*.png"), *Path().rglob("*.html"), *Path().rglob(".lock")]:
        picture.unlink()
