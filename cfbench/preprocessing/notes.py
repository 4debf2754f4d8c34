"""What the target transform did, in words. A sentence appears only where it applies."""

from __future__ import annotations

from torch import Tensor

from cfbench.data.panel import Panel
from cfbench.errors import some_of
from cfbench.preprocessing.target import Irregularities, TargetTransform


def which(panel: Panel, marked: Tensor) -> str:
    """The series `marked` [series], as a message names them."""
    names = [panel.ids[row] for row in marked.nonzero()[:, 0].tolist()]
    return some_of(names) if len(names) <= 3 else f"{len(names):,} series ({some_of(names, 2)})"


def transform_notes(transform: TargetTransform, found: Irregularities | None, history: Panel) -> list[str]:
    if found is None:
        return []
    steps = ["in logarithms"] * bool(transform.log.any())
    steps += ["less a fixed seasonal profile"] * (transform.profile is not None)
    notes = [f"The model sees {history.target} {', '.join(steps)}."] if steps else []
    spiked = transform.log.new_zeros(history.series).index_fill_(0, found.outliers.spiked, True)
    remarks = {
        "Often 0, so modelled in levels": transform.intermittent & transform.log.any(),
        "Forecast as 0, after a long run of zeros": found.closures.ended,
        "Forecast as 0 at the times of the cycle that are always 0": found.closures.points.any(1),
        "A lone spike in the data is discounted": spiked,
        "A lasting shift of level is followed": found.outliers.sizes.any(1),
    }
    notes += [f"{remark}: {which(history, marked)}." for remark, marked in remarks.items() if marked.any()]
    for name, values in found.closures.signals.items():
        categories = history.covariates[name].categories
        shown = [categories[int(value)] if categories else int(value) for value in values]
        notes.append(f"Forecast as 0 where {name} is {some_of(shown)}, as it always was.")
    return notes
