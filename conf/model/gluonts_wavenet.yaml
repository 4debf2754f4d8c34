# GluonTS's own WaveNet, with its defaults. Any of its arguments may be added: +model.seasonality=168
_target_: cfbench.models.adapters.gluonts_estimator.GluonTS
estimator: WaveNet
