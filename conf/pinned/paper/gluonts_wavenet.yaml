# For experiment=paper. The rest are the defaults of GluonTS 0.17.
trainer: {learning_rate: 0.001}
