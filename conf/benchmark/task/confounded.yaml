# Series pushed by a hidden, persistent cause.
family: own_past
half: development
hidden_cause: true
source:
  _target_: cfbench.Confounded
  series: 32
  length: 400
  horizon: 4
  windows: 2
intervention:
  _target_: cfbench.evaluation.interventions.WithinSeries
fingerprint: "6b2b006e6502"
