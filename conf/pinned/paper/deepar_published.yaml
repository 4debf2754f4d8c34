# For experiment=paper.
trainer: {max_steps: 5000, learning_rate: 0.001}
model:
  width: 40
  layers: 2
  dropout: 0.1
  context: ${dataset.horizon}
  clip_norm: 10.0
