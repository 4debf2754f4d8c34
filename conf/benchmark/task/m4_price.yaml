# M4's hourly series, with a price that follows the last hours.
family: planted
half: development
relative: true
source:
  _target_: cfbench.data.simulators.planted.PlantedLever
  base: {_target_: cfbench.data.subsets.Subset, name: m4_hourly, length: 504, horizon: 12, windows: 2, every: 16, first: 0}
  elasticities: [-1.0]
  strength: 0.3
  memory: 6
intervention:
  _target_: cfbench.evaluation.interventions.random_plans.RandomScale
  column: price
  size: 0.1
fingerprint: "c54233a85cdd"
