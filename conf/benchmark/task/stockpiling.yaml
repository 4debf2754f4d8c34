# A price that follows demand. What a cut adds is partly borrowed from the next days.
family: policy
half: test
relative: true
source:
  _target_: cfbench.data.simulators.planted.PlantedLever
  base: {_target_: cfbench.Pricing, series: 32, length: 400, horizon: 7, windows: 2, elasticity: 0}
  elasticities: [-2.5, 0.6, 0.4]
  strength: 0.5
intervention:
  _target_: cfbench.evaluation.interventions.random_plans.RandomScale
  column: price
  size: 0.1
fingerprint: "818a758aa9e0"
