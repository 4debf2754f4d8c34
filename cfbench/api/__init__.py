"""The entry points for Python, one file each."""
