# Rings of three series that drive each other, with strongly correlated shocks.
family: own_past
half: development
source:
  _target_: cfbench.LinearVAR
  series: 33
  length: 400
  horizon: 4
  windows: 2
  members: 3
  correlation: 0.8
intervention:
  _target_: cfbench.evaluation.interventions.WithinSeries
fingerprint: "125885958318"
