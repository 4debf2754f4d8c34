"""GluonTS's own Transformer on M4 hourly, at its defaults. MXNet needs an old environment, without cfbench:

pip install mxnet==1.9.1 numpy==1.23.5 gluonts==0.14.4 'pandas<2.2'  # on Python 3.10
python benchmarks/mxnet_transformer.py FOLDER SEED  # which holds Hourly-train.csv and Hourly-test.csv
"""

import sys
from pathlib import Path

import mxnet
import numpy as np
import pandas as pd
from gluonts.dataset.common import ListDataset
from gluonts.evaluation import Evaluator, make_evaluation_predictions
from gluonts.mx import TransformerEstimator

HORIZON = 48
START = "1750-01-01"  # as in GluonTS's copy of M4, whose series have no dates


def main(folder: Path, seed: int) -> None:
    np.random.seed(seed)
    mxnet.random.seed(seed)
    past, future = (pd.read_csv(folder / f"Hourly-{part}.csv", index_col=0) for part in ("train", "test"))
    train, whole = (
        ListDataset([{"start": START, "target": row.dropna().to_numpy()} for _, row in table.iterrows()], "H")
        for table in (past, pd.concat([past, future], axis=1))
    )
    predictor = TransformerEstimator("H", HORIZON).train(train, cache_data=True)
    forecasts, series = make_evaluation_predictions(whole, predictor, num_samples=100)
    scores, by_series = Evaluator(num_workers=0)(series, forecasts)
    print(f"wQL {scores['mean_wQuantileLoss']:.4f}, MASE {scores['MASE']:.2f}")
    print(f"the median series' MASE: {by_series['MASE'].median():.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
