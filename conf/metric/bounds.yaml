# kappa for every model; for var, the bounds on its causal risk.
bounds:
  _target_: cfbench.evaluation.metrics.Bounds
