# An autoregression that passes smoothly between two regimes.
family: own_past
half: test
source:
  _target_: cfbench.NonlinearAR
  series: 32
  length: 400
  horizon: 4
  windows: 2
  law: transition
intervention:
  _target_: cfbench.evaluation.interventions.WithinSeries
fingerprint: "abd309c8ceee"
