# A nonlinear autoregression that saturates.
family: own_past
half: development
source:
  _target_: cfbench.NonlinearAR
  series: 32
  length: 400
  horizon: 4
  windows: 2
  law: tanh
intervention:
  _target_: cfbench.evaluation.interventions.WithinSeries
fingerprint: "9d5411496640"
