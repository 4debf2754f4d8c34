# A price that follows demand, and whose effect levels off.
family: policy
half: development
relative: true
source:
  _target_: cfbench.data.simulators.planted.PlantedLever
  base: {_target_: cfbench.Pricing, series: 32, length: 400, horizon: 7, windows: 2, elasticity: 0}
  elasticities: [-2.5]
  saturation: 0.15
  strength: 0.5
intervention:
  _target_: cfbench.evaluation.interventions.random_plans.RandomScale
  column: price
  size: 0.1
fingerprint: "d83f2ea82c3e"
