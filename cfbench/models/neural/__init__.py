"""Neural forecasters: shared inputs, training and decoding, and one file a network."""
