out: ssm
workers: 2
name: ssm
seed: 0
replicas: 2
samples: 8
report: false
trainer:
  max_steps: 20
  batch_size: 32
  learning_rate: null
  clip_norm: 1.0
  accelerator: auto
study: null
figures: null
model:
  _target_: cfbench.models.ssm.forecaster.SSM
  graph: null
  lags: 1
  order: 1
  volatility_order: 1
  noise: mixture
  log: true
  hedge: null
dataset:
  _target_: cfbench.data.readers.file.FileSource
  path: shops.csv
  horizon: 3
  windows: 1
  name: null
  id: []
  time: []
  value: null
  columns: []
  freq: null
  season: null
  missing: mask
  known:
  - price
  - sky
  past:
  - visits
  static:
  - size
  categorical: []
  dayfirst: null
  decimal: null
  timezone: null
  sheet: null
  encoding: utf-8
intervention:
  within_ts:
    _target_: cfbench.auditing.interventions.WithinSeries
metric:
  accuracy:
    _target_: cfbench.auditing.metrics.Accuracy
  width:
    _target_: cfbench.auditing.metrics.Width
  disagreement:
    _target_: cfbench.auditing.metrics.Disagreement
  response:
    _target_: cfbench.auditing.metrics.Response
  effect:
    _target_: cfbench.auditing.metrics.Effect
  causal:
    _target_: cfbench.auditing.metrics.CausalError
  bounds:
    _target_: cfbench.auditing.metrics.Bounds
logger: {}
