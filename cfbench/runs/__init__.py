"""The only writer of run folders."""
