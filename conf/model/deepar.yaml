# An LSTM over lagged values, with a Student-t output.
_target_: cfbench.models.neural.deepar.DeepAR
width: 40
layers: 2
dropout: null # by default 0.15 in a training of over 3,000 steps, and otherwise 0
context: null # steps read before the forecast; by default from the season
target: auto # level, or change over one season
slips: 0.25 # the share of training windows that imitate a holiday, in long hourly or finer data
log: null # whether to model logarithms; by default the data decides
