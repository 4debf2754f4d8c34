"""Which test steps a model that came already fitted cannot have seen."""

from __future__ import annotations

import datetime
from numbers import Integral

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cfbench.data.clock import Clock, stride_of
from cfbench.data.panel import Panel
from cfbench.errors import InputError

CUTOFF = "cutoff"  # it saw nothing of the test windows
# None: it may have seen anything.
type TrainedUntil = str | int | datetime.date | np.datetime64 | pd.Period | None


def unseen(test: Panel, trained_until: TrainedUntil) -> Tensor:
    """[series, time] over the panel of the test windows."""
    if trained_until is None or (isinstance(trained_until, str) and trained_until == CUTOFF):
        return torch.full_like(test.observed, trained_until is not None)
    return test.ends[:, None] + torch.arange(-test.length, 0) > _last_tick(test.clock, trained_until)


def _last_tick(clock: Clock, until: TrainedUntil) -> int:
    """A day or a month, given without a time, is taken to have been seen to its end."""
    refusal = InputError(
        f"trained_until must be a {'date' if clock.dated else 'step number'} like the data's, such as "
        f"{clock.label(0)}, or {CUTOFF!r}, not {until!r}."
    )
    if isinstance(until, Integral) == clock.dated:
        raise refusal
    if not clock.dated:
        return int(clock.ticks(pd.Index([until]))[0][0])
    try:
        moment = pd.Timestamp(str(until).partition("/")[0])
        if moment.tz is None and not isinstance(until, datetime.datetime):
            moment = (until if isinstance(until, pd.Period) else pd.Period(str(until))).end_time
        tick = clock.ticks(pd.DatetimeIndex([moment]))[0]
    except (ValueError, TypeError):
        raise refusal from None
    label = clock.labels(tick)[0]
    if label.tz is None or moment.tz is None:
        label, moment = label.tz_localize(None), moment.tz_localize(None)
    # The nearest tick may lie after the moment. A month, though, is named by any of its days.
    return int(tick[0]) - (label > moment and stride_of(str(clock.step)).unit != "month")
