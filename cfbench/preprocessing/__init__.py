"""What every learning model does to its data first: the target transform, lags and covariates."""
