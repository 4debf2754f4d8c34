# Eight variables whose causal coefficients and variances drift.
family: own_past
half: development
source:
  _target_: cfbench.data.simulators.time_varying.TimeVarying
  series: 8
  length: 600
  horizon: 4
  windows: 8
intervention:
  _target_: cfbench.evaluation.interventions.WithinSeries
fingerprint: "225f9b882747"
