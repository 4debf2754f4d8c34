# Weights & Biases gets the config, the loss curves, the results and the figures.
_target_: cfbench.cli.wandb_logger.WandbLogger
project: cfbench
entity: null
group: null # in a sweep, by default the name of its folder
tags: []
mode: null # online or offline; by default as W&B is set up
