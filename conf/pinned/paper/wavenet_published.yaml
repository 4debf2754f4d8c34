# For experiment=paper.
trainer: {max_steps: 5000, learning_rate: 0.001}
model:
  width: 24
  skip_width: 32
  layers: 9
  bins: 1024
  clip_norm: 10.0
