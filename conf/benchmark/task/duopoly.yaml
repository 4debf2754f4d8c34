# Two brands in a store take sales from each other, under a nonlinear policy and common shocks.
family: policy
half: test
relative: true
source:
  _target_: cfbench.Pricing
  series: 32
  length: 400
  horizon: 7
  windows: 2
  brands: 2
  cross: 0.8
  policy: nonlinear
  common: 0.2
intervention:
  _target_: cfbench.evaluation.interventions.random_plans.RandomScale
  column: price
  size: 0.1
fingerprint: "3c5745e4bf4f"
