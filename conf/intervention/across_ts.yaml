# The last value before the forecast comes from another series.
across_ts:
  _target_: cfbench.evaluation.interventions.AcrossSeries
