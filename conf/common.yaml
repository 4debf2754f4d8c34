# What every command shares.
defaults:
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none
  - _self_

out: null # the output folder; by default a new one under outputs/
workers: null # threads; by default one for each CPU. It changes only the speed.

# cfbench writes its own folders, under a lock; Hydra writes nothing. Its dir settings stand for out.
hydra:
  output_subdir: null
  run:
    dir: ""
  sweep:
    dir: ""
    subdir: .
