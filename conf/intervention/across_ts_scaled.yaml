# As across_ts, with the donor's z-score mapped to the recipient's mean and deviation.
across_ts_scaled:
  _target_: cfbench.evaluation.interventions.AcrossSeries
  scaled: true
