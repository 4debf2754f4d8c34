# Dilated causal convolutions, with a categorical output over signed bins.
_target_: cfbench.WaveNet
width: 24
skip_width: 32
layers: null # each doubles the dilation; by default as many as the context can fill
bins: 64
context: null # steps read before the forecast; by default from the season
target: auto # level, or change over one season
slips: 0.0 # the share of training windows with time-shift or amplitude augmentation, in hourly or finer data
early_stopping: true # where training could overfit, keep the weights that were best on validation windows
scale_floor: true # beside known covariates, scale no window by less than is typical of the panel
calendar_cycles: 3 # how often a calendar feature must repeat in training to be an input
log: null # whether to model logarithms; by default the data decides
adjust: [closures, spikes, shifts, season] # what is taken out of the target before the model sees it
