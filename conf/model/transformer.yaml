# A decoder-only Transformer over lagged values, with a Student-t output.
_target_: cfbench.models.neural.transformer.Transformer
width: 32
layers: 2
heads: 2
reach: 16 # steps that each layer attends to
dropout: 0.0
context: null # steps read before the forecast; by default from the season
target: auto # level, or change over one season
slips: 0.25 # the share of training windows that imitate a holiday, in long hourly or finer data
log: null # whether to model logarithms; by default the data decides
