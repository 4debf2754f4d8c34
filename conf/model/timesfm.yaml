# Pretrained TimesFM 2.5, downloaded from the Hugging Face Hub. Needs the extra `timesfm`.
_target_: cfbench.TimesFM
weights: google/timesfm-2.5-200m-pytorch # a name or a folder; in a list, one replica each
# Its training data may hold your test windows, so accuracy is scored only after this date.
trained_until: null # or cutoff, if it cannot have seen your data
