# Clients' electricity use, with a tariff that follows it and acts over three hours.
family: planted
half: development
relative: true
source:
  _target_: cfbench.data.simulators.planted.PlantedLever
  base: {_target_: cfbench.data.subsets.Subset, name: electricity, length: 504, horizon: 12, windows: 2, every: 12}
  elasticities: [-0.6, -0.4, -0.2]
  strength: 0.3
  memory: 6
intervention:
  _target_: cfbench.evaluation.interventions.random_plans.RandomScale
  column: price
  size: 0.1
fingerprint: "cbf03fffed86"
