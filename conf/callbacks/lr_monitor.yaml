# Logs the learning rate. It needs a logger.
lr_monitor:
  _target_: lightning.pytorch.callbacks.LearningRateMonitor
