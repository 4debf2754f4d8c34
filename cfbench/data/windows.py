"""Splitting a panel into training data and rolling test windows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cfbench.data.limits import require_windows
from cfbench.data.panel import Panel
from cfbench.data.task import Dataset, Oracle
from cfbench.errors import InputError, some_of

MIN_HISTORY = 2  # observed values before the first test window: the fewest that show a change


def hold_out(
    name: str,
    panel: Panel,
    horizon: int,
    windows: int = 1,
    oracle: Oracle | None = None,
    notes: Sequence[str] = (),
    rivals: Sequence[str] | None = None,
) -> Dataset:
    """Hold out the last windows of every series, leaving out (and naming) those that are too short."""
    require_windows(horizon, windows)
    panel = share_last_date(panel, horizon)
    history = panel.observed[:, : max(panel.length - horizon * windows, 0)].sum(1)
    short = history < MIN_HISTORY
    if short.all() and not windows:
        raise InputError(f"No series has the {MIN_HISTORY} values that a forecast needs.")
    if short.all():
        raise InputError(
            f"{windows} test window(s) of {horizon} steps leave no history: the longest series has "
            f"{panel.length:,} steps. Lower the horizon or the number of windows."
        )
    if short.any():
        names = [panel.ids[row] for row in short.nonzero()[:, 0].tolist()]
        purpose = "the test windows" if windows else "a forecast"
        notes = [*notes, f"Left out {len(names):,} series too short for {purpose}: {some_of(names)}."]
        panel = panel.select((~short).nonzero()[:, 0])
    instruments = {column: c for column, c in panel.covariates.items() if c.role == "instrument"}
    panel = replace(panel, covariates={n: c for n, c in panel.covariates.items() if n not in instruments})
    return Dataset(name, panel, horizon, windows, oracle, tuple(notes), instruments, rivals)


def share_last_date(panel: Panel, horizon: int) -> Panel:
    """Where most series run to one date, a series that stops just short of it has missing last values.

    Giving it an earlier window instead would test it on dates that the others train on.
    """
    behind = panel.ends.max() - panel.ends
    shift = behind.where(behind < horizon, 0)
    if not panel.clock.shared or not shift.any() or 2 * (behind == 0).sum() < panel.series:
        return panel
    extra = max(int((shift - panel.first_observed()).max()), 0)
    return panel.ending_at(panel.ends + shift, panel.length + extra)
