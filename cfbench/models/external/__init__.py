"""External forecasters behind cfbench's interface."""
