# Ends training once the replicas' mean validation loss has not improved for so many epochs.
early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: val_loss
  patience: 10
  min_delta: 0.0
