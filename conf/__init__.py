"""Hydra configs, shipped as `cfbench.conf`."""
