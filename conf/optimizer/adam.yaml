# The published DeepAR's own. Its rate is trainer.learning_rate.
_target_: torch.optim.Adam
betas: [0.9, 0.999]
weight_decay: 1.0e-8
fused: true
