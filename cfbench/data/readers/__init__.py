"""From users' files, DataFrames and GluonTS datasets to panels."""

from cfbench.data.readers.layout import Layout
from cfbench.data.readers.planned import read_planned
from cfbench.data.readers.read import read_panel, read_table
from cfbench.data.readers.table import Table

__all__ = ["Layout", "Table", "read_panel", "read_planned", "read_table"]
