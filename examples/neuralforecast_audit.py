"""Audit neuralforecast's N-HiTS on simulated hourly series: `python examples/neuralforecast_audit.py`.

It needs `pip install neuralforecast`. That also installs Ray, which only its Auto models start.
"""

import pandas as pd
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import MQLoss
from neuralforecast.models import NHITS

import cfbench
from cfbench.data.simulators.seasonal_ar import SeasonalAR

HORIZON = 12


def main(steps: int = 300, series: int = 40):
    def fit(data: pd.DataFrame, seed: int):
        """The audit calls this once for each replica, with the data before the test window."""
        network = NHITS(
            h=HORIZON,
            input_size=48,
            loss=MQLoss(level=[20, 40, 60, 80]),
            mlp_units=3 * [[64, 64]],
            windows_batch_size=128,
            scaler_type="standard",
            max_steps=steps,
            random_seed=seed,
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        model = NeuralForecast([network], freq="h")
        model.fit(data)
        return lambda history_df, future_df: model.predict(history_df)

    # Your own DataFrame goes here, with horizon=HORIZON. A simulator adds the true error to the table.
    return cfbench.audit(fit, SeasonalAR(series=series, length=400, horizon=HORIZON), name="nhits")


if __name__ == "__main__":
    print(main())
