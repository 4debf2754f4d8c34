# GluonTS's own DeepAR, with its defaults. Any of its arguments may be added: +model.hidden_size=80
_target_: cfbench.GluonTS
estimator: DeepAR
