# The DeepAR that the paper ran: GluonTS's layers, features, scaling and output.
_target_: cfbench.PublishedDeepAR
width: 40
layers: 2
dropout: 0.1
context: null # steps read before the forecast; by default the horizon
clip_norm: 10.0 # the default of trainer.clip_norm
