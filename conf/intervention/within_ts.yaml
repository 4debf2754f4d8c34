# The last value before the forecast is an earlier value of the same series.
within_ts:
  _target_: cfbench.evaluation.interventions.WithinSeries
