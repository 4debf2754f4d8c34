# The Transformer that the paper ran: GluonTS's encoder and decoder, features, scaling and output.
_target_: cfbench.PublishedTransformer
width: 32
heads: 8
dropout: 0.1
context: null # steps read before the forecast; by default the horizon
clip_norm: 10.0 # the default of trainer.clip_norm, which here limits each entry of the gradient
