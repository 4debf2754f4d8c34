# The tuned networks' own. Its rate is trainer.learning_rate.
_target_: torch.optim.AdamW
betas: [0.9, 0.98]
weight_decay: 0.01
fused: true
