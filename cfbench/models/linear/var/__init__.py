"""The ridge vector autoregression with seasonal lags."""

from cfbench.models.linear.var.forecaster import VAR, VARReplica

__all__ = ["VAR", "VARReplica"]
