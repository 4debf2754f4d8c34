# For experiment=paper.
trainer: {max_steps: 1500, learning_rate: 0.01, clip_norm: 1.0}
model:
  width: 40
  layers: 2
  dropout: 0.0
  context: 24
  target: auto
  slips: 0.0
  log: null
  early_stopping: true
  scale_floor: true
  calendar_cycles: 3
  adjust: [closures, spikes, shifts, season]
