# An LSTM over lagged values, with a Student-t output.
_target_: cfbench.DeepAR
width: 40
layers: 2
dropout: 0.0
context: null # steps read before the forecast; by default from the season
target: auto # level, or change over one season
slips: 0.0 # the share of training windows with time-shift or amplitude augmentation, in hourly or finer data
early_stopping: true # where training could overfit, keep the weights that were best on validation windows
scale_floor: true # beside known covariates, scale no window by less than is typical of the panel
calendar_cycles: 3 # how often a calendar feature must repeat in training to be an input
log: null # whether to model logarithms; by default the data decides
adjust: [closures, spikes, shifts, season] # what is taken out of the target before the model sees it
