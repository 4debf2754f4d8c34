# A price that follows demand, and whose effect levels off and lingers.
family: policy
half: test
relative: true
source:
  _target_: cfbench.data.simulators.planted.PlantedLever
  base: {_target_: cfbench.Pricing, series: 32, length: 400, horizon: 7, windows: 2, elasticity: 0}
  elasticities: [-2.0, -1.0]
  saturation: 0.2
  strength: 0.7
intervention:
  _target_: cfbench.evaluation.interventions.random_plans.RandomScale
  column: price
  size: 0.1
fingerprint: "5cc6634eb33d"
