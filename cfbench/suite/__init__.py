"""The benchmark for what-if forecasting: tasks with a known answer, and the scores on them."""
