"""Any forecaster, with its response to the levers replaced by the one that the training data shows."""
