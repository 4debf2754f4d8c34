defaults:
  - common
  - _self_
  - model: anchored
  - logger: none
  - callbacks: null
  - optimizer: null # by default the model's own
  - scheduler: null

suite: standard # development, quick, or a YAML file that lists tasks
name: ${hydra:runtime.choices.model} # the model's name in the results
seed: 0
replicas: 2
samples: 100 # paths for each series, from models that sample
correct: false # whether each task's levers get their measured effect
checks: true # whether to add the audit's verdict on each task, which no score depends on
report: true # whether to write report.html

# As for train, and for each task anew.
trainer:
  max_steps: null
  batch_size: 32
  learning_rate: null
  clip_norm: ${oc.select:model.clip_norm,1.0}
  accelerator: auto
