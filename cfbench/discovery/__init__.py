"""`cfbench discover`: from a request to a causal graph, its coefficient paths and their tables."""
