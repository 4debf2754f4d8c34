# Promotions that no model sees cut the price and add to demand.
family: policy
half: test
relative: true
hidden_cause: true
source:
  _target_: cfbench.Pricing
  series: 32
  length: 400
  horizon: 7
  windows: 2
  lift: 0.5
intervention:
  _target_: cfbench.evaluation.interventions.random_plans.RandomScale
  column: price
  size: 0.1
fingerprint: "071777dd5b50"
