# Its rate is trainer.learning_rate.
_target_: torch.optim.SGD
momentum: 0.9
weight_decay: 0.0
