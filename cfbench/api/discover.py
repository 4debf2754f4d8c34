"""`cfbench.discover`: a causal graph and its coefficient paths, from Python."""

from __future__ import annotations

import html
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd
import torch

from cfbench import progress, specs
from cfbench.api.output import Out, config_for, output_of
from cfbench.data.panel import Panel
from cfbench.data.readers import Layout, read_panel
from cfbench.data.readers.file import FileSource
from cfbench.discovery.findings import DiscoveryTables, find
from cfbench.discovery.request import DiscoverySettings
from cfbench.errors import InputError, require_choice, require_number, some_of
from cfbench.models.ssm.replica import SSMReplica
from cfbench.randomness import stream
from cfbench.report.discovery_summary import edge_cells, headline
from cfbench.runs import discovery
from cfbench.runs.folder import PAGE, claim, fresh_path
from cfbench.runs.saved import fingerprint

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Discovery(DiscoveryTables):
    """The tables of a discovery. `cfbench.whatif` takes it as its run."""

    config: dict[str, Any]
    path: Path | None = None  # the folder of `out=`

    def nowcast(self, known: Mapping[str, float]) -> pd.Series:
        """The one variable left out of `known`, at the step after the data: its mean and 95% interval."""
        panel, given = self.dataset.panel, {str(name): value for name, value in known.items()}
        unknown = [name for name in panel.ids if name not in given]
        if len(unknown) != 1 or len(given) != panel.series - 1:
            raise InputError(
                f"Give the next values of all but one of {some_of(panel.ids, 12)}, and no others."
            )
        for name, value in given.items():
            require_number(name, value)
        row = torch.tensor([[given.get(name, torch.nan) for name in panel.ids]], dtype=torch.float64)
        replica, target = cast(SSMReplica, self.replicas[0]), panel.ids.index(unknown[0])
        levels = replica.transform.levels(
            torch.cat([panel.with_gaps(), row.T], 1), torch.arange(panel.series)
        )
        generator, deterministic = stream(self.config["seed"], "nowcast"), replica.system.deterministic
        expected = deterministic.at(panel.ticks(1)[0]) if deterministic else torch.zeros_like(levels.T)
        samples = (
            replica.system.blocks[0].nowcast(levels.T - expected, target, generator) + expected[-1, target]
        )
        samples = samples.exp() if replica.transform.log[target] else samples
        summary = {"mean": samples.mean(), "low": samples.quantile(0.025), "high": samples.quantile(0.975)}
        return pd.Series({key: float(value) for key, value in summary.items()}, name=unknown[0])

    def plot(self, name: str = "graph") -> Figure:
        """graph, paths, volatility or responses."""
        from cfbench.report import style  # matplotlib is slow to import
        from cfbench.report.discovery_page import discovery_report

        pictures = {picture.name: picture for picture in discovery_report(self).pictures}
        require_choice("The figure", name, pictures)
        return style.for_notebooks(pictures[name].draw())

    def save(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Write a folder like the command line's: by default a new one under outputs/."""
        from cfbench.report.discovery_page import write_report

        path = fresh_path("discover", self.dataset.name) if path is None else path
        with claim(path, discovery.KIND, self.config, fingerprint(self.dataset.panel)) as folder:
            if not folder.finished:
                discovery.save_findings(folder, self)
            write_report(folder, self)
        return folder.path

    def __repr__(self) -> str:
        table = [edge_cells(self.edges).to_string(index=False)] if len(self.edges) else []
        return "\n".join([headline(self), *self.warnings, *table, *self.notes])

    def _repr_html_(self) -> str:
        first, last = (html.escape(" ".join(part)) for part in ([headline(self), *self.warnings], self.notes))
        return f"<p>{first}</p>{edge_cells(self.edges).to_html(index=False)}<p>{last}</p>"


def discover(
    data: Any,
    *,
    columns: Sequence[str] = (),
    start: Any = None,
    end: Any = None,
    lags: int | None = None,
    transform: str | Mapping[str, str] = "none",
    required: Sequence[Any] = (),
    forbidden: Sequence[Any] = (),
    responses_at: Sequence[Any] = (),
    horizon: int = 12,
    estimator: str = "kalman",
    iterations: int = 1000,
    order: int = 1,
    volatility_order: int = 1,
    noise: str = "mixture",
    replicas: int = 40,
    seed: int = 0,
    out: Out = None,
    **layout: Any,
) -> Discovery:
    """Find which variables drive which, and how those effects have changed over time.

    data: a wide or a long DataFrame, the path of a file, or a simulator. Further keywords say how to read
        it, as `dataset.*` does on the command line.
    columns, start, end: the variables and the period to use; both ends are included.
    lags: the largest lag of an edge; 0 for same-period edges only. By default up to 24 are tried.
    transform: none, log, difference or log_difference, for all columns or as a dict by column.
    required, forbidden: edges, as "cause->effect", "cause->effect@lag" or such tuples.
    responses_at, horizon: the dates and the length of the impulse responses.
    estimator, iterations: kalman, or saem (that of Huang et al. 2019) with that many iterations.
    order, volatility_order: of the coefficients' and the log variances' autoregressions.
    noise: mixture or gaussian.
    replicas: the number of posterior draws kept for `cfbench.whatif`.
    out: a folder to write to, as `save` does. One that holds this discovery is read instead.
    """
    request = DiscoverySettings(
        columns=columns,
        start=start,
        end=end,
        lags=lags,
        transform=transform,
        required=required,
        forbidden=forbidden,
        estimator=estimator,
        iterations=iterations,
        order=order,
        volatility_order=volatility_order,
        noise=noise,
        responses_at=responses_at,
        horizon=horizon,
        replicas=replicas,
        seed=seed,
    )
    output, (name, panel, notes) = output_of(out), _read(data, request, layout)
    prepared = request.prepare(panel)
    dates = {
        "start": start and str(start),
        "end": end and str(end),
        "responses_at": list(map(str, request.responses_at)),
    }
    config = discovery.config_of(
        config_for(output, specs.describe({**vars(request), **dates, "dataset": layout}))
    )
    if output is None:
        return Discovery(**vars(find(name, prepared, request)), config=config)
    for note in notes:
        output.say(note)
    with output.claim(discovery.KIND, config, (discovery.KIND, name), fingerprint(prepared.panel)) as folder:
        if folder.finished:
            output.say("This discovery is already finished.")
            tables = discovery.load_findings(folder)
        else:
            tables = find(name, prepared, request)
            discovery.save_findings(folder, tables)
        result = Discovery(**vars(tables), config=config, path=folder.path)
        output.show(result)
        if output.report and not folder.has(PAGE):
            from cfbench.report.discovery_page import write_report  # matplotlib is slow to import

            with progress.task("Drawing", None):
                write_report(folder, result)
    return result


def _read(data: Any, request: DiscoverySettings, layout: dict[str, Any]) -> tuple[str, Panel, Sequence[str]]:
    """The name, the panel and notes on reading it. Nothing is held out."""
    if layout.get("instrument") or (isinstance(data, FileSource) and data.layout.instrument):
        raise InputError("discover uses no instrument. Leave it out.")
    if isinstance(data, FileSource):
        return data.name, *read_panel(
            data.path, replace(data.layout, columns=request.columns or data.layout.columns)
        )
    if callable(getattr(data, "load", None)):
        dataset = data.load(request.seed)
        return dataset.name, dataset.panel, dataset.notes
    reading = specs.build({"_target_": specs.name_of(Layout), "columns": request.columns, **layout})
    name = Path(data).name.partition(".")[0] if isinstance(data, str | os.PathLike) else "data"
    return name, *read_panel(data, reading)
