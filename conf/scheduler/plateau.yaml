# The published DeepAR's own. It watches the validation loss if there is one, else the training loss.
_target_: torch.optim.lr_scheduler.ReduceLROnPlateau
factor: 0.5
patience: 10 # epochs
