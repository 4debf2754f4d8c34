"""The models that are linear in their lags: the VAR, and the anchored model with its small network."""
