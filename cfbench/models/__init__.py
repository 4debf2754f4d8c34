"""Forecasters, all behind the interface in `cfbench.models.interface`."""
