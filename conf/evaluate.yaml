# What is left unset stays as in the saved run.
defaults:
  - common
  - _self_
  - intervention: null
  - metric: null
  - logger: none

run: ???
samples: null
seed: null # of the interventions and the sampling
checks: null # whether to check the model's effects against the data's
accelerator: auto # cpu or gpu
report: true # whether to write report.html
trust: [] # classes from outside cfbench that the saved config may use
