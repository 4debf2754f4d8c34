# Dilated causal convolutions, with a categorical output over signed bins.
_target_: cfbench.models.neural.wavenet.WaveNet
width: 24
skip_width: 32
layers: null # each doubles the dilation; by default as many as the context can fill
bins: 64
context: null # steps read before the forecast; by default from the season
target: auto # level, or change over one season
slips: 0.25 # the share of training windows that imitate a holiday, in long hourly or finer data
log: null # whether to model logarithms; by default the data decides
