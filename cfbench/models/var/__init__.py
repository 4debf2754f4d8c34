"""The ridge vector autoregression with seasonal lags."""

from cfbench.models.var.forecaster import VAR, VARReplica

__all__ = ["VAR", "VARReplica"]
