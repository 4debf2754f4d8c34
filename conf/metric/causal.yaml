# causal_rmse and causal_rmse_excess, from simulators.
causal:
  _target_: cfbench.evaluation.metrics.CausalError
