# Others of M4's hourly series, with a price whose effect levels off.
family: planted
half: test
relative: true
source:
  _target_: cfbench.data.simulators.planted.PlantedLever
  base: {_target_: cfbench.data.subsets.Subset, name: m4_hourly, length: 504, horizon: 12, windows: 2, every: 16, first: 8}
  elasticities: [-1.5]
  saturation: 0.2
  strength: 0.3
  memory: 6
intervention:
  _target_: cfbench.evaluation.interventions.random_plans.RandomScale
  column: price
  size: 0.1
fingerprint: "dce8ff0dfc50"
