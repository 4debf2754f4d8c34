# rmse, mase, wql and coverage80.
accuracy:
  _target_: cfbench.evaluation.metrics.Accuracy
