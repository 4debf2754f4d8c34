"""What earlier formats saved, as today's code needs it.

Formats 1 and 2 have no target transform: each model kept its own logarithms and scale, or took them from each
history. Their configs name classes by module, and lack later settings. Tables are read back as written.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

import cfbench
from cfbench import specs
from cfbench.data.clock import Clock
from cfbench.data.groups import id_part
from cfbench.data.panel import Panel
from cfbench.models.interface import Forecaster, State
from cfbench.models.linear.anchored.forecaster import Anchored
from cfbench.models.linear.var.forecaster import VAR
from cfbench.models.links import Drivers
from cfbench.models.neural.forecaster import Neural
from cfbench.models.ssm.forecaster import SSM
from cfbench.preprocessing import logarithms
from cfbench.preprocessing.covariates import Coding
from cfbench.preprocessing.levers import WIDEST_LAGGED, Levers
from cfbench.preprocessing.target import TargetTransform, TransformSettings
from cfbench.runs.settings import digest, with_effect

MOVED = {
    "cfbench.auditing.": "cfbench.evaluation.",
    "cfbench.models.adapters.given.Given": "cfbench.models.external.ensemble.ExternalEnsemble",
}
NETWORKS = ("DeepAR", "WaveNet", "Transformer")
# A model's later settings take today's defaults, but for these, which say what the earlier models did.
EARLIER_VALUES: dict[str, dict[str, Any]] = {
    **{network: {} for network in NETWORKS},
    "VAR": {},
    "SSM": {"hedge": 0},
    "Anchored": {"harmonics": True, "recent_noise": True, "shaped_effects": False, "links": False},
}
WHATIF_SETTINGS: dict[str, Any] = {
    "data": None,
    "origin": None,
    "by": [],
    "times": None,
    "average": False,
    "best": None,
}
RENAMED_KEYS = {
    "centre": "loc",
    "spread": "scale",
    "design": "spec",
    "form": "spec",
    "law": "noise_parameters",
    "linger": "covariate_lags",
    "lighter": "unshrunk",
}


def config(saved: dict[str, Any], version: int) -> tuple[dict[str, Any], str]:
    """Today's config, and the hash that the saved one had in its own format."""
    hashed = with_effect(saved)
    if version == 2 and isinstance(model := hashed.get("model"), dict):
        name = str(model.get("_target_")).rpartition(".")[2]
        left_out = ("slips" if name in NETWORKS else "hedge" if name == "SSM" else None, 0)
        hashed["model"] = {key: value for key, value in model.items() if (key, value) != left_out}
    config = _settings(saved)
    config = WHATIF_SETTINGS | config if "scenario" in config else config
    config = {"accelerator": "auto"} | config if "theorem" in config else config
    return _audit_settings(config) if "trainer" in config else config, digest(hashed)


def _audit_settings(config: dict[str, Any]) -> dict[str, Any]:
    """An earlier DeepAR chose its own dropout, by the length of its training."""
    model, steps = config["model"], config["trainer"].get("max_steps") or 0
    if model.get("dropout", 0.0) is None:
        model = model | {"dropout": 0.15 if steps > 3000 else 0.0}
    return config | {"model": model, "checks": True, "correct": [], "refit": False}


def _settings(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_settings, node))
    if not isinstance(node, dict):
        return node
    node = {key: _settings(value) for key, value in node.items()}
    target = node.get("_target_")
    if not isinstance(target, str) or not target.startswith("cfbench.") or target.count(".") == 1:
        return node
    if target.endswith(".CausalError"):
        node = {"estimate": True} | node
    if target.endswith(".FileSource"):
        return {"flagged": None, "instrument": None, "rivals": None} | node
    if (name := target.rpartition(".")[2]) not in cfbench.__all__:
        for old, new in MOVED.items():
            target = target.replace(old, new)
        return node | {"_target_": target}
    added = specs.describe(getattr(cfbench, name)()) | EARLIER_VALUES[name] if name in EARLIER_VALUES else {}
    return added | node | {"_target_": f"cfbench.{name}"}


def replica_states(
    states: list[State], model: Forecaster, train: Callable[[], Panel], kind: str
) -> list[State]:
    """`train` gives the training data, and `kind` is the folder's.

    A state tells its own format: an unfinished folder takes the new version before its replicas are read.
    """
    first = states[0]
    if isinstance(model, Neural) and "transform" not in first:
        return _networks(_renamed(states), train())
    if isinstance(model, VAR) and "transform" not in first:
        return _linear(_renamed(states), train())
    if isinstance(model, Anchored) and "transform" not in first:
        states = [
            state | {"members": list(map(_member, state["members"]))}
            for state in _linear(_renamed(states), train())
        ]
    if isinstance(model, Anchored) and "drivers" not in first:
        alone = {"drivers": tuple(Drivers.none(len(states[0]["effects"]))), "auxiliary": None}
        return [state | alone for state in states]
    if isinstance(model, SSM) and "deterministic" not in (system := first["system"]):
        if "transform" not in system:
            system = _state_space(_renamed(system), train(), adjusts=kind != "discover")
        system = system | {"deterministic": None}
        return [state | {"system": system} for state in states]
    return states


def panel_state(data: State, config: dict[str, Any]) -> State:
    """Earlier clocks do not say whether their season was the user's. A named dataset's is not."""
    source, state = config.get("dataset") or {}, data["panel"]
    given = None if "readers.named" in source.get("_target_", "") else source.get("season")
    id_parts = _id_parts(state["ids"], " ".join(data["notes"]))
    return state | {"clock": state["clock"] | {"given_season": given}, "id_parts": id_parts}


def _id_parts(ids: list[str], notes: str) -> State:
    """Only the note on how the file was read names their columns. A label with a slash hides the parts."""
    named = re.search(r"Columns: .*?; id (.*?), value ", notes)
    columns = [name[1:-1] for name in named[1].split(" + ")] if named else []
    parts = pd.Series(ids).str.split("/", expand=True) if len(columns) > 1 else pd.DataFrame(ids)
    if parts.shape[1] != len(columns):
        return {}
    return {name: id_part(parts[at]).state() for at, name in enumerate(columns)}


def mase_season(clock: State, version: int) -> int:
    """Earlier audits scaled MASE by the clock's own season."""
    return clock["season"] if version < 3 else Clock.restore(clock).mase_season


def resumable(checkpoint: State) -> State | None:
    """An earlier network's checkpoint has no loss curves. It saw other batches, so training starts again."""
    return checkpoint if "format_version" in checkpoint and "losses" in checkpoint else None


def answer_facts(manifest: dict[str, Any]) -> dict[str, Any]:
    """An earlier what-if answer's low and high are the range of its replicas."""
    later = {"has_confidence": False, "changed": manifest["summed"], "averaged": False, "best_change": ""}
    return later | manifest


def discovery_facts(manifest: dict[str, Any]) -> dict[str, Any]:
    """An earlier discovery did not check its fit."""
    return {"warnings": []} | manifest


def audit_table(table: pd.DataFrame, version: int, series: int) -> pd.DataFrame:
    """For a report on several runs. An earlier audit's effect_total is a mean over series, not their sum."""
    factor = np.where((table["metric"] == "effect_total") & (version < 3), series, 1)
    return table.assign(**{column: table[column] * factor for column in ("value", "low", "high")})


def _renamed(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_renamed, node))
    if isinstance(node, dict):
        return {RENAMED_KEYS.get(key, key): _renamed(value) for key, value in node.items()}
    return node


def _member(member: State) -> State:
    """The anchored model's seasonal-naive weight is already in its coefficients."""
    return member | {"spec": tuple(member["spec"][:2])}


def _transform(train: Panel, floor: Tensor, loc: Tensor | None = None, scale: Tensor | None = None) -> State:
    """The earlier model's own logarithms and scale, but for series of which training showed neither."""
    today, _ = TargetTransform.fit(
        train, TransformSettings(bool(floor.any()) and train.never_negative()), "never"
    )
    unscaled, learnt = TargetTransform.unscaled(train, floor), ~today.loc.isnan()
    return replace(
        today,
        floor=floor.where(learnt, today.floor),
        loc=(unscaled.loc if loc is None else loc).where(learnt, today.loc),
        scale=(unscaled.scale if scale is None else scale).where(learnt, today.scale),
        intermittent=today.intermittent & (floor == 0),
    ).state()


def _networks(states: list[State], train: Panel) -> list[State]:
    design = dict(states[0]["spec"])
    del design["non_negative"]
    floor = logarithms.floor(train)
    transform = _transform(train, floor if design.pop("log") else torch.zeros_like(floor))
    return [state | {"spec": design, "transform": transform} for state in states]


def _linear(states: list[State], train: Panel) -> list[State]:
    """The VAR and the anchored model. Effects were kept by group, and all narrow covariates had lags."""
    first = states[0]
    (loc, scale, floor), members = first["scaling"], first["members"]
    widths = [
        column.width for column in Coding.restore(first["levers"]["coding"]).columns if column.role == "known"
    ]
    has_lags = torch.tensor(
        [width <= WIDEST_LAGGED for width in widths for _ in range(width)], dtype=torch.bool
    )
    shared = {
        "transform": _transform(train, torch.zeros_like(loc) if floor is None else floor, loc, scale),
        "levers": first["levers"] | {"has_lags": has_lags},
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
