"""Effects as the data shows them, without any forecaster: for the check, the correction and the rivals."""
