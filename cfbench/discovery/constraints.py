"""Edges that the user requires or forbids."""

from __future__ import annotations

import re
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import product
from typing import Any

from cfbench.errors import InputError, some_of
from cfbench.models.ssm.settings import Edge, GraphSpace

_WRITTEN = re.compile(r"\s*(.+?)\s*->\s*(.+?)\s*(?:@\s*(\d+))?\s*")
ANY = "*"


def graph_space(
    names: Sequence[str], lags: int, required: Sequence[Any], forbidden: Sequence[Any]
) -> GraphSpace:
    """An edge is 'cause->effect', 'cause->effect@lag' or such a tuple; * is every other variable.

    Without a lag, a required edge is in the same period, and a forbidden one is forbidden at every lag.
    """
    needed = {edge for given in required for edge in _edges(given, names, lags, [0])}
    banned = {edge for given in forbidden for edge in _edges(given, names, lags, range(lags + 1))}
    for cause, effect, lag in sorted(needed & banned):
        raise InputError(f"{names[cause]}->{names[effect]}@{lag} is both required and forbidden.")
    parents = {
        effect: [c for c, e, lag in sorted(needed) if e == effect and not lag] for effect in range(len(names))
    }
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        cycle = " -> ".join(names[variable] for variable in error.args[1])
        raise InputError(
            f"The required edges form a cycle: {cycle}. Give one of them a lag, as in a->b@1."
        ) from None
    return GraphSpace(len(names), lags, frozenset(needed), frozenset(banned))


def _edges(given: Any, names: Sequence[str], lags: int, usual: Sequence[int]) -> list[Edge]:
    written = _WRITTEN.fullmatch(given) if isinstance(given, str) else None
    parts = written.groups() if written else (*given, None)[:3] if isinstance(given, list | tuple) else ()
    if len(parts) != 3 or not (parts[2] is None or str(parts[2]).isdecimal()):
        raise InputError(f"Cannot read the edge {given!r}. Write cause->effect, or cause->effect@lag.")
    if parts[2] is not None and int(parts[2]) > lags:
        raise InputError(f"The edge {given!r} reaches further back than lags={lags}.")
    ends = [str(part) for part in parts[:2]]
    if unknown := [name for name in ends if name not in (*names, ANY)]:
        raise InputError(
            f"The edge {given!r} names {unknown[0]!r}, but the variables are {some_of(names, 12)}."
        )
    causes, effects = ([names.index(name)] if name in names else range(len(names)) for name in ends)
    edges = product(causes, effects, usual if parts[2] is None else [int(parts[2])])
    return [(cause, effect, lag) for cause, effect, lag in edges if cause != effect or ANY not in ends]
