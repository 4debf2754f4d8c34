"""Tensors in, tensors out: Kalman and particle filters, regression, and the rollout under do()."""
