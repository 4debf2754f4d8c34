# Four brands in a store take sales from each other, and their prices follow demand.
family: policy
half: development
relative: true
source:
  _target_: cfbench.Pricing
  series: 32
  length: 400
  horizon: 7
  windows: 2
  brands: 4
  cross: 1.0
intervention:
  _target_: cfbench.evaluation.interventions.random_plans.RandomScale
  column: price
  size: 0.1
fingerprint: "6394509636e0"
