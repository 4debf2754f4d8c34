# Rings of four series that drive each other, with correlated shocks.
family: own_past
half: test
source:
  _target_: cfbench.LinearVAR
  series: 32
  length: 400
  horizon: 4
  windows: 2
  members: 4
  correlation: 0.5
intervention:
  _target_: cfbench.evaluation.interventions.WithinSeries
fingerprint: "0b52397941f9"
