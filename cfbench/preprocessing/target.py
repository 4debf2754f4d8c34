"""The one transform between the target and any model that cfbench trains.

    z[t] = (level(y[t]) − spike[t] − shift[t] − centre) ÷ scale − profile[t]

`level` is the logarithm or the value itself. A shift that scales a series' season and noise too is divided
out instead. Steps on which a series is closed are gaps to the model.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from cfbench.data import masked
from cfbench.data.clock import Clock
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.errors import InputError, require_choice
from cfbench.preprocessing import logarithms
from cfbench.preprocessing.closures import Closures, zero_share
from cfbench.preprocessing.outliers import Outliers
from cfbench.preprocessing.seasonal_profile import SeasonalProfile
from cfbench.preprocessing.seasons import lasting_steps

MOST_ZEROS = 0.02  # among its open steps; a series with more is intermittent, which logarithms do not suit
RECENT_PERIODS, RECENT_ZEROS = 4, 3  # so many zeros in so many lasting periods: a series has turned so

ADJUSTMENTS = ("closures", "spikes", "shifts", "season")
Seasonal = Literal["never", "short", "fixed"]


@dataclass(frozen=True)
class TransformSettings:
    """Every learning model's `log` and `adjust`. A `log` of None is chosen from the data."""

    log: bool | None = None
    adjust: Sequence[str] = ADJUSTMENTS

    def __post_init__(self) -> None:
        require_choice("model.log", self.log, (None, True, False))
        if not isinstance(self.adjust, list | tuple):
            raise InputError(f"model.adjust must be a list, as in [closures,spikes], not {self.adjust!r}.")
        for name in self.adjust:
            require_choice("A name in model.adjust", name, ADJUSTMENTS)


DEFAULT_TRANSFORM = TransformSettings()


class Irregularities(NamedTuple):
    """What one observed history holds that a model should not take for the series' usual dynamics."""

    floor: Tensor  # [series]
    closures: Closures
    gaps: Tensor  # [series, time] bool: zeros that the model does not see
    open_share: Tensor  # [series] of the latest steps that are not such zeros, closures aside
    outliers: Outliers
    base: Tensor  # [series] the shifts' mean in training, where the model's own centre lies
    present: Tensor | None = None  # [series] the standardised level that forecasts return to, if not 0


class Encoded(NamedTuple):
    """A query as the model sees it, and the way back for the steps ahead."""

    query: Query
    loc: Tensor  # [series, horizon]
    scale: Tensor  # [series]; 0 for a series that has never varied
    log: Tensor  # [series] bool
    open_share: Tensor  # [series, horizon]

    @property
    def log_scale(self) -> Tensor:
        """[series]: the scale of a series in logarithms, and 0 for the others."""
        return self.scale * self.log

    def select(self, rows: slice | Tensor) -> Encoded:
        return Encoded(self.query.select(rows), *(tensor[rows] for tensor in self[1:]))

    def invert(self, values: Tensor) -> Tensor:
        """From standardised values [series, horizon, any] to the data's units."""
        levels = self.loc[..., None] + self.scale[:, None, None] * values
        return levels.exp().where(self.log[:, None, None], levels) if self.log.any() else levels


@dataclass(frozen=True)
class TargetTransform:
    """Tensors are [series]. A centre or scale that training did not show is NaN: the history's serves."""

    floor: Tensor  # above 0 for a series in logarithms: smaller values count as it
    loc: Tensor
    scale: Tensor
    intermittent: Tensor  # bool
    spiked: Tensor  # bool: whether training held a spike
    ends: Tensor  # the tick after the last of training
    non_negative: bool  # whether forecasts stop at 0
    profile: SeasonalProfile | None = None
    adjusts: tuple[str, ...] | None = None  # of ADJUSTMENTS; None also takes stray zeros as they are

    @classmethod
    def fit(
        cls, train: Panel, settings: TransformSettings = DEFAULT_TRANSFORM, seasonal: Seasonal = "fixed"
    ) -> tuple[TargetTransform, Panel]:
        """The transform, and what a model is fitted to.

        `seasonal` says when a profile is taken out: never, in a short history, or also where it is fixed.
        """
        log, adjusts = settings.log, tuple(settings.adjust)
        non_negative, closures = train.never_negative(), Closures.find(train, "closures" in adjusts)
        if log and not non_negative:
            raise InputError("model.log needs values of 0 or more, and the data has others.")
        intermittent = (zero_share(train, closures.closed) > MOST_ZEROS) & (train.values >= 0).all(1)
        positive = replace(train, observed=(train.values > 0) & ~intermittent[:, None])
        varies = masked.moments(train.values, positive.observed)[1] > 0
        if log is None:
            log = non_negative and bool(varies.any()) and logarithms.suit(positive)
        in_logs = (varies | (train.values == 0).all(1)) & log
        transform = cls.unscaled(train, logarithms.floor(train).where(in_logs, 0.0))
        transform = replace(transform, intermittent=intermittent, adjusts=adjusts)
        irregularities = transform.irregularities(train)
        assert irregularities is not None
        transform.spiked[irregularities.outliers.spiked] = True
        levels = transform.apply(Query(train, 0), irregularities).query.history
        loc, scale = masked.moments(levels.values, levels.observed)
        # In logarithms series are comparable, so a new one can have the others' scale.
        typical = scale.where(in_logs & (scale > 0), torch.nan).nanmedian().where(in_logs, torch.nan)
        transform = replace(
            transform, loc=loc.where(scale > 0, torch.nan), scale=scale.where(scale > 0, typical)
        )
        panel = transform.training(train, irregularities)
        wanted = seasonal != "never" and "season" in adjusts
        if wanted and (profile := SeasonalProfile.fit(panel, only_if_short=seasonal == "short")):
            transform = replace(transform, profile=profile)
            panel = transform.training(train, irregularities)
        return transform, panel

    def for_series(
        self, panel: Panel, settings: TransformSettings, seasonal: Seasonal
    ) -> tuple[TargetTransform, Panel]:
        """As `fit`, with the choices of logarithms and of a profile that this one made."""
        return self.fit(
            panel, replace(settings, log=bool(self.log.any())), seasonal if self.profile else "never"
        )

    @classmethod
    def unscaled(cls, train: Panel, floor: Tensor) -> TargetTransform:
        """Logarithms where `floor` is above 0, and nothing else."""
        zeros = torch.zeros_like(floor)
        return cls(
            floor,
            zeros,
            zeros + 1,
            zeros > 0,
            zeros > 0,
            train.ends.clone(),
            train.never_negative(),
        )

    @property
    def log(self) -> Tensor:
        return self.floor > 0

    def chosen(self) -> dict[str, Any]:
        return {"log": bool(self.log.any()), "seasonal_profile": self.profile is not None}

    def irregularities(self, history: Panel, as_observed: bool = True) -> Irregularities | None:
        """In a history that may have been edited, only series that had a spike in training can have one."""
        if self.adjusts is None:
            return None
        closures = Closures.find(history, "closures" in self.adjusts)
        floor = logarithms.below_the_present_level(self.floor, history).nan_to_num(posinf=1e-300)
        stray = (history.values == 0) & history.observed & self.log[:, None] & ~closures.closed
        recent = slice(-RECENT_PERIODS * lasting_steps(history.clock), None)
        share = masked.mean(stray[:, recent].double(), (history.observed & ~closures.closed)[:, recent])
        open_share = 1 - share * (stray[:, recent].sum(1) >= RECENT_ZEROS)
        gaps = closures.closed | stray
        observed = history.observed & ~gaps
        levels = replace(
            history, values=_levels(history.values, floor).where(observed, 0.0), observed=observed
        )
        smooth = (~self.intermittent if as_observed else self.spiked) & ("spikes" in self.adjusts)
        outliers = Outliers.find(levels, smooth, self.log, "shifts" in self.adjusts)
        base = torch.zeros_like(floor)
        if outliers.sizes.any():
            shifts = outliers.levels(torch.arange(-history.length, 0))
            base = masked.mean(shifts, observed & (history.ticks() < self.ends[:, None]))
        found = Irregularities(floor, closures, gaps, open_share, outliers, base)
        if self.profile is None or not self.profile.recentres:
            return found
        adjusted = self.apply(Query(history, 0), found).query.history
        return found._replace(present=self.profile.present_level(adjusted))

    def apply(self, query: Query, found: Irregularities | None) -> Encoded:
        """`found` is from the history as it was observed, so that an edit is never taken for an outlier."""
        history, floor = query.history, self.floor if found is None else found.floor
        values, observed = _levels(history.values, floor), history.observed
        shift, factor = torch.zeros_like(floor), torch.ones_like(floor)  # as they stand at the end
        open_share = torch.ones(history.series, query.horizon).double()
        if found is not None:
            observed = observed & ~(found.gaps & (history.values == 0))
            values = found.outliers.without_spikes(values)
            if len(rows := found.outliers.sizes.any(1).nonzero()[:, 0]):
                shifts = (
                    found.outliers.levels(torch.arange(-history.length, 0), rows) - found.base[rows, None]
                )
                log_factors = shifts * found.outliers.proportional[rows, None]
                shifts, factors = shifts - log_factors, log_factors.exp()
                values = values.index_copy(0, rows, (values[rows] - shifts) / factors)
                shift[rows], factor[rows] = shifts[:, -1], factors[:, -1]
            open_share = found.open_share[:, None] * ~found.closures.ahead(query)
        loc, scale = self.loc, self.scale
        if loc.isnan().any():
            own_centre, own_scale = masked.moments(values.where(observed, 0.0), observed)
            loc, scale = loc.where(~loc.isnan(), own_centre), scale.where(~scale.isnan(), own_scale)
        unit = scale.where(scale > 0, 1.0)[:, None]
        values, ahead = (values - loc[:, None]) / unit, (loc + shift)[:, None].expand(-1, query.horizon)
        clock = history.clock
        if self.profile is not None:
            profile = self.profile.at(history.ticks(query.horizon)) * (scale > 0)[:, None]
            if query.horizon and found is not None and found.present is not None:
                profile = profile + found.present[:, None]
            values, ahead = values - profile[:, : history.length], ahead + unit * profile[:, history.length :]
            clock = Clock(shared=clock.shared) if self.profile.replaces_lags else clock
        ahead, unit, scale = ahead * factor[:, None], unit * factor[:, None], scale * factor
        forced = None if query.forced is None else (_levels(query.forced, floor) - ahead) / unit
        history = replace(history, values=values.where(observed, 0.0), observed=observed, clock=clock)
        return Encoded(replace(query, history=history, forced=forced), ahead, scale, self.log, open_share)

    def training(self, train: Panel, found: Irregularities | None = None) -> Panel:
        """What a model is fitted to. A series that never varied has nothing to teach, and is left empty."""
        panel = self.apply(Query(train, 0), found or self.irregularities(train)).query.history
        if self.loc.isnan().all():
            return replace(panel, values=torch.zeros_like(panel.values), observed=train.observed)
        learnt = ~self.loc.isnan()[:, None]
        return replace(panel, values=panel.values * learnt, observed=panel.observed & learnt)

    def rescaled(self, train: Panel, loc: Tensor, scale: Tensor) -> tuple[TargetTransform, Panel]:
        """Itself and its training panel, with another centre and scale for the series that have them."""
        loc, scale = (new.where(~old.isnan(), old) for new, old in ((loc, self.loc), (scale, self.scale)))
        profile = self.profile and self.profile._replace(
            values=self.profile.values * (self.scale / scale).nan_to_num(1.0)[:, None]
        )
        values = (
            (train.values * self.scale[:, None] + (self.loc - loc)[:, None]) / scale[:, None]
        ).nan_to_num(0.0)
        return replace(self, loc=loc, scale=scale, profile=profile), replace(
            train, values=values * train.observed
        )

    def effect_unit(self) -> Tensor:
        """[series]: what makes standardised effects comparable between series.

        Beside logarithms that is a percentage. Otherwise deviations compare as they are.
        """
        if not self.log.any():
            return torch.ones_like(self.scale)
        return self.scale.where(self.log, self.scale / self.loc.abs()).nan_to_num(1.0, posinf=1.0)

    def levels(self, values: Tensor, rows: Tensor) -> Tensor:
        """Values [..., time] of the series `rows` [...], in logarithms where those are taken."""
        return _levels(values, self.floor[rows].nan_to_num(posinf=1e-300))

    def state(self) -> dict[str, Any]:
        return {**vars(self), "profile": self.profile and tuple(self.profile)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> TargetTransform:
        return cls(**{**state, "profile": state["profile"] and SeasonalProfile(*state["profile"])})


def _levels(values: Tensor, floor: Tensor) -> Tensor:
    floor = floor[..., None]
    return values.maximum(floor).log().where(floor > 0, values) if floor.any() else values
