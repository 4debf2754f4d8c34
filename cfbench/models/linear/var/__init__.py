"""The ridge vector autoregression with seasonal lags."""
