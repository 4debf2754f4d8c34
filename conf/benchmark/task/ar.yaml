# An autoregression with collinear lags.
family: own_past
half: development
source:
  _target_: cfbench.LinearAR
  series: 32
  length: 400
  horizon: 4
  windows: 2
  order: 3
  kappa: 100
intervention:
  _target_: cfbench.evaluation.interventions.WithinSeries
fingerprint: "ed95173bbb2a"
