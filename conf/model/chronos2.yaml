# Pretrained Chronos-2, which reads covariates, downloaded from the Hugging Face Hub. Needs the extra `chronos`.
_target_: cfbench.Chronos2
weights: amazon/chronos-2 # a name or a folder; in a list, one replica each
# Its training data may hold your test windows, so accuracy is scored only after this date.
trained_until: null # or cutoff, if it cannot have seen your data
