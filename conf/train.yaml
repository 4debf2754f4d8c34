defaults:
  - common
  - _self_
  - model: deepar
  - dataset: seasonal_ar
  - intervention: [across_ts, across_ts_scaled, within_ts]
  - metric: [accuracy, width, disagreement, response, effect, causal, bounds]
  - logger: none
  - callbacks: null
  - optimizer: null # by default the model's own
  - scheduler: null
  - experiment: null
  - optional pinned@_global_: ${experiment}/${model} # what an experiment fixes for one model

name: ${hydra:runtime.choices.model} # the model's name in the results
seed: 0
replicas: 2
samples: 100 # paths for each series, from models that sample
checks: true # whether to check the model's effects against the data's
correct: [] # levers whose effect is replaced by the measured one, as in [price]
refit: false # whether to end by training again on all the data, for forecast and whatif
report: true # whether to write report.html

# Any option of Lightning's Trainer may be added, as in trainer.precision=bf16-mixed,
# trainer.max_epochs=20, or trainer.strategy=ddp trainer.devices=2.
trainer:
  max_steps: null # by default from the size of the data
  batch_size: 32
  learning_rate: null # the peak of the schedule; by default the model's own
  clip_norm: ${oc.select:model.clip_norm,1.0}
  accelerator: auto # cpu or gpu

# Set by the experiments that are studies.
study: null
figures: null
