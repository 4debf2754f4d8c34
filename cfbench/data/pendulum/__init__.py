"""`dataset=pendulum`: a real randomised experiment, shipped under the MIT licence beside this file."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import resources

from cfbench.data.limits import require_windows
from cfbench.data.readers import Layout, read_panel
from cfbench.data.task import Dataset
from cfbench.data.windows import hold_out
from cfbench.errors import require_count

LAYOUT = Layout("episode", "step", "arm_angle", known="voltage", past="pendulum_angle", instrument="injected")


@dataclass(frozen=True)
class PendulumSource:
    """The test windows follow the first `train` steps of each episode."""

    name: str
    horizon: int
    windows: int
    train: int

    def __post_init__(self) -> None:
        require_windows(self.horizon, self.windows)
        require_count("dataset.train", self.train)

    def load(self, seed: int) -> Dataset:
        with resources.as_file(resources.files(__name__) / "pendulum.csv.gz") as path:
            panel, _ = read_panel(path, LAYOUT)
        steps = self.train + self.horizon * self.windows
        require_count("dataset.train + horizon × windows", steps, most=panel.length)
        return hold_out(self.name, panel.until(steps), self.horizon, self.windows)
