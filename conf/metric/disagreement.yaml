# disagreement_scaled, disagreement_mean, disagreement and causal_rmse_floor.
disagreement:
  _target_: cfbench.evaluation.metrics.Disagreement
