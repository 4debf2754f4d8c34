# Six variables that act on each other up to two steps later, with drifting coefficients.
family: own_past
half: test
source:
  _target_: cfbench.data.simulators.time_varying.TimeVarying
  series: 6
  length: 600
  horizon: 4
  windows: 10
  lags: 2
intervention:
  _target_: cfbench.evaluation.interventions.WithinSeries
fingerprint: "68ba2dedc1af"
