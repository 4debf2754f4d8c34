"""Training under Lightning. Importing any of it loads Lightning, which takes seconds."""
