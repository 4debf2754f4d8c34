# For experiment=paper.
trainer: {max_steps: 1500, learning_rate: 0.01, clip_norm: 1.0}
model:
  width: 24
  skip_width: 32
  layers: 4
  bins: 64
  context: 24
  target: auto
  slips: 0.0
  log: null
  early_stopping: true
  scale_floor: true
  calendar_cycles: 3
  adjust: [closures, spikes, shifts, season]
