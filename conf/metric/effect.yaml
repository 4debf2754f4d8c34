# What set, shift and scale do to the forecasts: size, spread, sign, and support in the training data.
effect:
  _target_: cfbench.evaluation.metrics.Effect
