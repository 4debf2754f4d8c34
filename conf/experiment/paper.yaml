# @package _global_
# Section 5 of Vankadara et al. (2022), as a sweep: its networks, beside ours and GluonTS's own.
# Each model has its defaults, as there. They are spelt out here and in pinned/paper, so that no
# change of a default moves the experiment.
defaults:
  - override /intervention: [across_ts, within_ts]
  - override /metric: [accuracy, width, disagreement, response]

hydra:
  sweeper:
    params:
      dataset: m4_hourly,electricity,traffic
      model: deepar_published,wavenet_published,transformer_published,deepar,wavenet,transformer,gluonts_deepar,gluonts_wavenet
      seed: 0,1,2,3,4

only_with:
  model=gluonts_deepar: dataset=m4_hourly
  model=gluonts_wavenet: dataset=m4_hourly

replicas: 2
samples: 100
trainer:
  batch_size: 32
