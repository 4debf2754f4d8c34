# For experiment=paper. The rest are the defaults of GluonTS 0.17.
trainer: {max_steps: 5000, learning_rate: 0.001}
