"""neuralforecast's N-HiTS as a forecaster that fits any task, with its covariates:

    cfbench bench --config-dir examples/conf model=nhits

It needs `pip install neuralforecast`.
"""

import logging

from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import MQLoss
from neuralforecast.models import NHITS

from cfbench.models.external.ensemble import as_forecaster
from cfbench.models.interface import Forecaster


class NHiTS(Forecaster):
    def __init__(self, width: int = 128) -> None:
        self.width = width

    def fit(self, train, settings):
        columns = {
            role: [name for name, c in train.covariates.items() if c.role == role]
            for role in ("known", "past")
        }
        read = ["unique_id", "ds", "y", *columns["known"], *columns["past"]]
        logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
        logging.getLogger("lightning_fabric").setLevel(logging.ERROR)

        def fit(data, seed):
            network = NHITS(
                h=settings.horizon,
                input_size=min(
                    max(4 * settings.horizon, 2 * train.clock.season), train.typical_length() // 2
                ),
                futr_exog_list=columns["known"],
                hist_exog_list=columns["past"],
                loss=MQLoss(level=[20, 40, 60, 80]),
                mlp_units=3 * [[self.width, self.width]],
                windows_batch_size=256,
                scaler_type="standard",
                start_padding_enabled=True,
                max_steps=settings.training.max_steps or 1000,
                random_seed=seed,
                accelerator=settings.training.device.type,
                logger=False,
                enable_progress_bar=False,
                enable_model_summary=False,
            )
            model = NeuralForecast([network], freq=train.clock.freq or 1)
            model.fit(data[read])
            return lambda history_df, future_df: model.predict(history_df[read], futr_df=future_df)

        return as_forecaster(fit).fit(train, settings)
