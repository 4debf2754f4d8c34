# Also keeps Lightning's own checkpoint of the epoch with the best validation loss.
model_checkpoint:
  _target_: lightning.pytorch.callbacks.ModelCheckpoint
  monitor: val_loss
  save_top_k: 1
