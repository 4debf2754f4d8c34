# What every command shares.
defaults:
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none
  - _self_

out: null # the output folder; by default a new one under outputs/
workers: null # threads; by default one for each CPU. It changes only the speed.

# cfbench writes its own folders, under a lock; Hydra writes nothing.
hydra:
  output_subdir: null
  sweep:
    subdir: .
