"""From users' files, DataFrames and GluonTS datasets to panels."""

from cfbench.data.readers.layout import Layout
from cfbench.data.readers.read import read_panel

__all__ = ["Layout", "read_panel"]
