# GluonTS's own WaveNet, with its defaults. Any of its arguments may be added: +model.seasonality=168
_target_: cfbench.GluonTS
estimator: WaveNet
