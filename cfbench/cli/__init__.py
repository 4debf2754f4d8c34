"""The command line: Hydra, the terminal and loggers stop here."""
