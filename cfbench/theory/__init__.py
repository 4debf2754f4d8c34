"""Tensors in, tensors out: the mathematics, with no data formats or models."""
