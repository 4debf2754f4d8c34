# causal_rmse and causal_rmse_excess, from simulators, and causal_rmse_estimate.
causal:
  _target_: cfbench.evaluation.metrics.CausalError
  estimate: true # also estimate the error without a truth, which fits two reference models
