# @package _global_
replicas: 3

hydra:
  sweeper:
    params:
      model: seasonal_naive,var
      seed: 0,1
