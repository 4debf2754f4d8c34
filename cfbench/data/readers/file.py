"""`dataset=file`: the user's own data."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from cfbench.data.limits import require_windows
from cfbench.data.readers.layout import Layout
from cfbench.data.readers.read import read_panel
from cfbench.data.task import Dataset
from cfbench.data.windows import hold_out


class FileSource:
    """A file in any supported format. Further keywords are the fields of `Layout`."""

    def __init__(
        self, path: str | Path, horizon: int, windows: int = 1, name: str | None = None, **layout: Any
    ) -> None:
        require_windows(horizon, windows)
        self.path = Path(str(path)).expanduser()
        self.horizon, self.windows = horizon, windows
        self.name = str(name) if name else re.sub(r"\.\w+(\.gz)?$", "", self.path.name, flags=re.IGNORECASE)
        self.layout = Layout(**layout)

    def load(self, seed: int) -> Dataset:
        panel, notes = read_panel(self.path, self.layout)
        return hold_out(self.name, panel, self.horizon, self.windows, notes=notes, rivals=self.layout.rivals)
