"""Calendars whose steps are not evenly spaced: opening hours, twice a month, fiscal periods.

A moment is a whole number: microseconds on the wall clock since 1970, or a number such as 202413.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

DAY = 86_400_000_000  # in microseconds, the unit of all arithmetic on dates
WEEK, YEAR = 7 * DAY, round(365.25 * DAY)
NUMBERED_YEAR = 100  # from 202401 to 202501
_MONTH = 31 * DAY  # on the scale of `_by_month`
_WEEKDAYS = ("Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed")  # from 1970-01-01
_AGREEMENT = 0.8  # the share of a pattern's steps that the data must have
_FALSE_PATTERNS = 1e-3  # the chance of taking random gaps for closing hours
_CYCLES_COMPARED = 12


@dataclass(frozen=True)
class Timetable:
    """Ticks 0, 1, ... are the `listed` moments. Beyond either end, the `slots` of a `cycle` repeat."""

    listed: tuple[int, ...]
    slots: tuple[int, ...]
    cycle: int
    monthly: bool = False  # whether slots and cycle count in months of 31 days

    @classmethod
    def weekly(cls, moments: np.ndarray) -> Timetable | None:
        """The weekly pattern that distinct, sorted moments follow, if chance does not explain it.

        Were each step missing with probability q, a slot would be empty in all w weeks with probability q^w.
        Of n slots, k or more are then empty with probability at most (n q^w)^k / k!.
        """
        weeks = int(moments[-1] - moments[0]) // WEEK
        if not weeks:
            return None
        slots, counts = np.unique(moments % WEEK, return_counts=True)
        found = cls((int(moments[0]),), tuple(slots.tolist()), WEEK)
        usual = slots[2 * counts > counts.max()]
        if np.gcd.reduce(np.append(usual - usual[0], WEEK)) != found.resolution:
            return None  # a stray time, off the steps of the others
        steps, possible = found.steps_over(moments), WEEK // found.resolution
        gaps, closed = (steps - len(moments) + 1) / (steps + 2), possible - len(found.slots)
        log_chance = closed * (math.log(possible) + weeks * math.log(gaps)) - math.lgamma(closed + 1)
        repeats = steps >= 2 * len(found.slots) and len(moments) >= _AGREEMENT * steps
        return found if repeats and log_chance < math.log(_FALSE_PATTERNS) else None

    @classmethod
    def listing(cls, moments: np.ndarray, dated: bool) -> Timetable:
        """Each of the distinct, sorted moments is a step. They go on in the first cycle that the latest
        of them follow, or else at their mean distance.
        """
        listed = tuple(moments.tolist())
        cycles = [(WEEK, False), (_MONTH, True), (52 * WEEK, False), (12 * _MONTH, True)]
        for cycle, monthly in cycles if dated else [(NUMBERED_YEAR, False)] * numbered_by_year(moments):
            if monthly and np.diff(moments).min(initial=WEEK) < 4 * DAY:
                continue  # February would put two slots on one day
            even = _by_month(moments) if monthly else moments
            recent = even[even > even[-1] - _CYCLES_COMPARED * cycle]
            phases, counts = np.unique(recent % cycle, return_counts=True)
            usual = counts > max(math.ceil((recent[-1] - recent[0] + 1) / cycle) / 2, 1)
            if counts[usual].sum() >= _AGREEMENT * len(recent):
                return cls(listed, tuple(phases[usual].tolist()), cycle, monthly)
        unit = int(np.gcd.reduce(np.diff(moments))) or (DAY if dated else 1)
        mean = unit * max(round((listed[-1] - listed[0]) / max(len(listed) - 1, 1) / unit), 1)
        return cls(listed, (listed[-1] % mean,), mean)

    @property
    def resolution(self) -> int:
        """The longest even step that meets every slot."""
        return int(np.gcd.reduce(np.diff(self.slots, append=self.slots[0] + self.cycle)))

    def season(self, dated: bool) -> int:
        """A day's steps where all open days are alike, else a week's; for longer cycles, a year's."""
        count = len(self.slots)
        if not dated:
            return count
        if self.cycle == WEEK:
            days, times = (len(np.unique(part)) for part in np.divmod(self.slots, DAY))
            return times if times > 1 and days * times == count else count
        distances = np.diff(self.listed)
        steady = len(distances) and distances.min() >= 10 * DAY and distances.max() < 2 * distances.min()
        return max(round(YEAR / distances.mean()), 1) if steady else 1

    def described(self, dated: bool) -> str:
        if len(self.listed) > 1:
            return "a step for each listed time"
        if not dated:
            return f"{len(self.slots)} steps a year"
        days = sorted({slot // DAY for slot in self.slots}, key=lambda day: (day + 3) % 7)
        return f"{len(self.slots)} steps a week, on {' '.join(_WEEKDAYS[day] for day in days)}"

    def moments(self, ticks: np.ndarray) -> np.ndarray:
        (before, after), count = self._ends, len(self.listed)
        cycles, slot = np.divmod(ticks + np.where(ticks < 0, before, after - count), len(self.slots))
        repeated = cycles * self.cycle + np.array(self.slots)[slot]
        repeated = _from_months(repeated) if self.monthly else repeated
        return np.where((ticks >= 0) & (ticks < count), self._listed[ticks.clip(0, count - 1)], repeated)

    def ticks(self, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest tick to each moment, and whether it is exactly that tick's."""
        (before, after), slots = self._ends, self._slots_before(moments)
        following = np.searchsorted(self._listed, moments)
        following += (slots - before).clip(max=0) + (slots - after).clip(min=0)
        since, until = moments - self.moments(following - 1), self.moments(following) - moments
        return following - (since < until), np.minimum(since, until) == 0

    def steps_over(self, moments: np.ndarray) -> int:
        return int(np.ptp(self.ticks(moments[[0, -1]])[0])) + 1

    @cached_property
    def _listed(self) -> np.ndarray:
        return np.array(self.listed, np.int64)

    @cached_property
    def _ends(self) -> np.ndarray:
        """The slots before the list and up to its end. A listed moment near a slot stands for that slot."""
        near = np.diff(self.slots, append=self.slots[0] + self.cycle).min() // 2
        return self._slots_before(np.array([self.listed[0] - near, self.listed[-1] + near + 1]))

    def _slots_before(self, moments: np.ndarray) -> np.ndarray:
        cycles, phase = np.divmod(_by_month(moments) if self.monthly else moments, self.cycle)
        return cycles * len(self.slots) + np.searchsorted(self.slots, phase)


def numbered_by_year(numbers: np.ndarray) -> bool:
    """Whether whole numbers are a year and a period of it, as 202413 is, over several years."""
    years, periods = np.divmod(numbers, NUMBERED_YEAR)
    return bool(1800 <= years.min() < years.max() <= 2200 and 1 <= periods.min() <= periods.max() <= 53)


def _by_month(moments: np.ndarray) -> np.ndarray:
    """On a scale where every month has 31 days, and its last day is the 31st."""
    wall = moments.astype("M8[us]")
    month, is_last = wall.astype("M8[M]"), (wall + np.timedelta64(1, "D")).astype("M8[M]") > wall
    within = (wall - month).astype(np.int64)
    return month.astype(np.int64) * _MONTH + np.where(is_last, 30 * DAY + within % DAY, within)


def _from_months(even: np.ndarray) -> np.ndarray:
    month, within = np.divmod(even, _MONTH)
    start, stop = ((month + later).astype("M8[M]").astype("M8[us]").astype(np.int64) for later in (0, 1))
    return np.minimum(start + within, stop - DAY + within % DAY)
