# A price that follows demand, and whose effect builds up over four days.
family: policy
half: development
relative: true
source:
  _target_: cfbench.data.simulators.planted.PlantedLever
  base: {_target_: cfbench.Pricing, series: 32, length: 400, horizon: 7, windows: 2, elasticity: 0}
  elasticities: [-0.5, -0.75, -0.5, -0.25]
  strength: 0.5
intervention:
  _target_: cfbench.evaluation.interventions.random_plans.RandomScale
  column: price
  size: 0.1
fingerprint: "41fcc339f5c9"
