# Pretrained Chronos-Bolt, downloaded from the Hugging Face Hub. Needs the extra `chronos`.
_target_: cfbench.ChronosBolt
weights: [amazon/chronos-bolt-tiny, amazon/chronos-bolt-small] # names or folders; one replica each
# Its training data may hold your test windows, so accuracy is scored only after this date.
trained_until: null # or cutoff, if it cannot have seen your data
