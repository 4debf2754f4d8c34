# The WaveNet that the paper ran: GluonTS's layers, features, scaling and output.
_target_: cfbench.PublishedWaveNet
width: 24
skip_width: 32
layers: null # each doubles the steps read; by default two horizons and two seasons, or two weeks of hours
bins: 1024
clip_norm: 10.0 # the default of trainer.clip_norm
