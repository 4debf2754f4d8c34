# For experiment=paper.
trainer: {max_steps: 5000, learning_rate: 0.001}
model:
  width: 32
  heads: 8
  dropout: 0.1
  context: ${dataset.horizon}
  clip_norm: 10.0
