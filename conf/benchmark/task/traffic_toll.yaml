# Road occupancy, with a toll that follows it and acts over two hours.
family: planted
half: test
relative: true
source:
  _target_: cfbench.data.simulators.planted.PlantedLever
  base: {_target_: cfbench.data.subsets.Subset, name: traffic, length: 504, horizon: 12, windows: 2}
  elasticities: [-1.5, -0.5]
  strength: 0.15
  memory: 3
  surprise: 0.08
intervention:
  _target_: cfbench.evaluation.interventions.random_plans.RandomScale
  column: price
  size: 0.1
fingerprint: "69c6c5027ba0"
