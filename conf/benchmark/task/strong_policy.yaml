# Daily demand, and a price that follows it closely.
family: policy
half: test
relative: true
source:
  _target_: cfbench.data.simulators.planted.PlantedLever
  base: {_target_: cfbench.Pricing, series: 32, length: 400, horizon: 7, windows: 2, elasticity: 0}
  elasticities: [-1.5]
  strength: 1.0
intervention:
  _target_: cfbench.evaluation.interventions.random_plans.RandomScale
  column: price
  size: 0.1
fingerprint: "c43822d9895d"
