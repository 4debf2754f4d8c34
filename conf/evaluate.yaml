# What is left unset stays as in the saved run.
defaults:
  - common
  - _self_
  - intervention: null
  - metric: null

run: ???
samples: null
seed: null # of the interventions and the sampling
accelerator: auto
trust: [] # classes from outside cfbench that the saved config may use
