"""`cfbench.whatif`: forecasts from the last observation with chosen values set, beside the plain ones."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from cfbench import pool, specs
from cfbench.api.fitted_run import FittedRun, path_of
from cfbench.api.output import Out, config_for, output_of
from cfbench.api.whatif_result import COMPARISON_KIND, WhatIf, WhatIfComparison
from cfbench.errors import InputError, require_count
from cfbench.evaluation.answer import answer
from cfbench.evaluation.whatif import Question, WhatIfSettings
from cfbench.runs import answers

MOST_ANSWERS = 100


def whatif(
    run: Any,
    scenario: Any,
    future: Any = None,
    *,
    data: Any = None,
    origin: Any = None,
    horizon: int | None = None,
    samples: int = 100,
    seed: int = 0,
    expected_sign: int | None = None,
    doses: Sequence[float] = (),
    best: str | None = None,
    by: Sequence[str] | str = (),
    times: str | None = None,
    average: bool = False,
    trust: Collection[Any] = (),
    accelerator: str = "auto",
    workers: int | None = None,
    out: Out = None,
) -> WhatIf | WhatIfComparison:
    """Forecast from the last observation, without and with a scenario.

    Several runs or scenarios, in a list or in a dict by name, are answered side by side.

    Args:
        run: a folder of `train` or `discover`, or what `cfbench.audit`, `discover` or `load` returned.
        scenario: rows of unique_id, column, start, end, op and value: a file, a DataFrame or a list of dicts.
        future: the planned values of known covariates, laid out like the data. By default a
            pattern goes on, an event ends and the rest stay.
        data: newer rows or new series, laid out like the run's data.
        origin: a past date, to ask from as the last one seen.
        horizon: steps to forecast; by default the run's.
        samples: paths for each series, from models that sample.
        expected_sign: 1 or -1: which way the forecast should go when the scenario's first column rises.
        doses: further multiples of the scenario's change to try, for a dose-response curve.
        best: "max" or "min", to find the dose with the highest or lowest total that the data supports.
        by: id parts or static columns to total by.
        times: a column to multiply the target by: "price" for revenue, "price-cost" for a margin.
        average: whether to give means in place of sums.
        trust: classes from outside cfbench that a folder's config may use.
        accelerator: cpu or gpu, for a folder's models.
        workers: threads; by default one for each CPU.
        out: a folder to write the answer to, as `save` does.
    """
    settings = WhatIfSettings(horizon, samples, seed, expected_sign, doses, by, times, average, best)
    output, (runs, scenarios) = output_of(out), map(_several, (run, scenario))
    is_single = runs is None and scenarios is None
    opened = [(name, FittedRun.open(one, trust, accelerator)) for name, one in runs or [(None, run)]]
    fitted = _named([(name or one.name, one) for name, one in opened])
    asked = _named(
        [
            (name or Path(path_of(one) or "scenario").stem, one)
            for name, one in scenarios or [(None, scenario)]
        ]
    )
    require_count("Runs × scenarios", len(fitted) * len(asked), most=MOST_ANSWERS)

    def config_of(run: Any, scenario: Any) -> dict[str, Any]:
        paths = {"run": run, "scenario": scenario, "future": path_of(future), "data": path_of(data)}
        return specs.describe(paths | {"origin": origin and str(origin)} | vars(settings))

    own = {(m, s): config_of(fitted[m].path, path_of(asked[s])) for m in fitted for s in asked}
    all_paths = ([one.path for one in fitted.values()], list(map(path_of, asked.values())))
    config = config_for(output, next(iter(own.values())) if is_single else config_of(*all_paths))
    kind, words = (
        answers.KIND if is_single else COMPARISON_KIND,
        (answers.KIND, opened[0][1].run.dataset.name),
    )
    with pool.workers(workers):
        bases = {model: one.basis(data, origin) for model, one in fitted.items()}
        if len({basis.dataset.panel.target for basis in bases.values()}) > 1:
            raise InputError("These runs forecast different columns, so their answers cannot be compared.")
        questions = {(m, s): Question.read(bases[m], asked[s], future, settings) for m, s in own}
        with output.claim(kind, config, words) if output else nullcontext() as folder:
            found = {
                (m, s): WhatIf(
                    **vars(answer(one, fitted[m].replicas_differ_by, fitted[m].checks)),
                    config=own[m, s],
                    model=fitted[m].name,
                )
                for (m, s), one in questions.items()
            }
            result = next(iter(found.values())) if is_single else WhatIfComparison(found, config)
            result = replace(result, config=config, path=folder.path if folder else None)
            if folder and output:
                result.write(folder, output.report)
    return result


def _several(given: Any) -> list[tuple[str | None, Any]] | None:
    """Each with its name, if it has one. None for a single run or scenario, such as a list of rows."""
    if isinstance(given, Mapping) and given and not {"op", "value"} <= given.keys():
        return [(str(name), one) for name, one in given.items()]
    if isinstance(given, list | tuple) and given and not isinstance(given[0], Mapping):
        return [(None, one) for one in given]
    return None


def _named[Item](items: Sequence[tuple[str, Item]]) -> dict[str, Item]:
    """Those that share a name are told apart by their place."""
    counts = Counter(name for name, _ in items)
    return {name if counts[name] == 1 else f"{name} {at}": item for at, (name, item) in enumerate(items, 1)}
