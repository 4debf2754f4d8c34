"""What earlier formats saved, as today's code needs it.

Formats 1 and 2 have no target transform: each model kept its own logarithms and scale, or took them from each
history. Tables are read back as they were written.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cfbench.data.panel import Panel
from cfbench.models.anchored.forecaster import Anchored
from cfbench.models.interface import Forecaster, State
from cfbench.models.neural.forecaster import Neural
from cfbench.models.ssm.forecaster import SSM
from cfbench.models.var import VAR
from cfbench.preprocessing import logarithms
from cfbench.preprocessing.covariates import Coding
from cfbench.preprocessing.levers import WIDEST_LINGERING, Levers
from cfbench.preprocessing.target import TargetTransform


def replica_states(
    states: list[State], model: Forecaster, train: Callable[[], Panel], kind: str
) -> list[State]:
    """`train` gives the training data, and `kind` is the folder's.

    A state tells its own format: an unfinished folder takes the new version before its replicas are read.
    """
    first = states[0]
    if isinstance(model, Neural) and "transform" not in first:
        return _networks(states, train())
    if isinstance(model, VAR | Anchored) and "transform" not in first:
        return _linear(states, train())
    if isinstance(model, SSM) and "transform" not in first["system"]:
        system = _state_space(first["system"], train(), adjusts=kind != "discover")
        return [state | {"system": system} for state in states]
    return states


def resumable(checkpoint: State) -> State | None:
    """Earlier checkpoints have no version. They were trained on other inputs, so training starts again."""
    return checkpoint if "format_version" in checkpoint else None


def answer_facts(manifest: dict[str, Any]) -> dict[str, Any]:
    """An earlier what-if answer's low and high are the range of its replicas."""
    return {"has_confidence": False} | manifest


def audit_table(table: pd.DataFrame, version: int, series: int) -> pd.DataFrame:
    """For a report on several runs. An earlier audit's effect_total is a mean over series, not their sum."""
    factor = np.where((table["metric"] == "effect_total") & (version < 3), series, 1)
    return table.assign(**{column: table[column] * factor for column in ("value", "low", "high")})


def _transform(
    train: Panel, floor: Tensor, centre: Tensor | None = None, scale: Tensor | None = None
) -> State:
    """The earlier model's own logarithms and scale, but for series of which training showed neither."""
    today, _ = TargetTransform.fit(train, bool(floor.any()) and train.never_negative(), "never")
    unscaled, learnt = TargetTransform.unscaled(train, floor), ~today.centre.isnan()
    return replace(
        today,
        floor=floor.where(learnt, today.floor),
        centre=(unscaled.centre if centre is None else centre).where(learnt, today.centre),
        scale=(unscaled.scale if scale is None else scale).where(learnt, today.scale),
        intermittent=today.intermittent & (floor == 0),
    ).state()


def _networks(states: list[State], train: Panel) -> list[State]:
    design = dict(states[0]["design"])
    del design["non_negative"]
    floor = logarithms.floor(train)
    transform = _transform(train, floor if design.pop("log") else torch.zeros_like(floor))
    return [state | {"design": design, "transform": transform} for state in states]


def _linear(states: list[State], train: Panel) -> list[State]:
    """The VAR and the anchored model. Effects were kept by group, and all narrow covariates lingered."""
    first = states[0]
    (centre, scale, floor), members = first["scaling"], first["members"]
    widths = [
        column.width for column in Coding.restore(first["levers"]["coding"]).columns if column.role == "known"
    ]
    lingers = torch.tensor(
        [width <= WIDEST_LINGERING for width in widths for _ in range(width)], dtype=torch.bool
    )
    shared = {
        "transform": _transform(train, torch.zeros_like(centre) if floor is None else floor, centre, scale),
        "levers": first["levers"] | {"lingers": lingers},
    }
    places = members.flatten().argsort()[-train.series :] if isinstance(members, Tensor) else slice(None)
    return [
        {key: value for key, value in state.items() if key not in ("scaling", "non_negative")}
        | shared
        | {"effects": state["effects"].flatten(0, 1)[places]}
        for state in states
    ]


def _state_space(system: State, train: Panel, adjusts: bool) -> State:
    """Covariates were terms of the equations, as coded; a past one kept its last value."""
    coding, blocks, floors, start = Coding.restore(system["coding"]), [], [], 0
    for scaling, (least, differenced), laws, *hedge in system["blocks"]:
        series = len(laws[0])
        blocks.append([torch.arange(start, start + series), scaling, differenced, laws, *hedge])
        floors.append(least[:series])
        start += series
    known, past, floor = coding.width("known"), coding.width("past"), torch.cat(floors)
    ones = floor.new_ones(train.series, known + past)
    return {
        "blocks": blocks,
        "transform": _transform(train, floor) if adjusts else TargetTransform.unscaled(train, floor).state(),
        "levers": Levers(
            coding, 0 * ones, ones, ones[:, known:], torch.zeros(known, dtype=torch.bool)
        ).state(),
        "effects": 0 * ones[:, :known],
        "levers_read": known,
        "notes": system["notes"],
    }
