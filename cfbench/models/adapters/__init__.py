"""Outside forecasters behind cfbench's interface."""
