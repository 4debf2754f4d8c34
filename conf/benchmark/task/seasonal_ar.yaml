# A seasonal autoregression, each series with its own level and scale.
family: own_past
half: test
source:
  _target_: cfbench.data.simulators.seasonal_ar.SeasonalAR
  series: 32
  length: 400
  horizon: 4
  windows: 2
  season: 24
intervention:
  _target_: cfbench.evaluation.interventions.WithinSeries
fingerprint: "4dcf8d82d852"
