"""Regressors on tables of lags, as forecasters."""
