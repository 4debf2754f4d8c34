"""Which cycles and lags a panel is long enough to use."""

from __future__ import annotations

from contextlib import suppress

from cfbench.data.clock import Clock, stride_of
from cfbench.data.panel import Panel

SHORT_LAGS = 7
ROWS_AFTER_A_YEAR = 2000  # that a series needs to learn from a lag of a year


def usable_season(panel: Panel) -> int:
    """The clock's season, or 1 where a typical series holds under two of them."""
    return panel.clock.season if panel.typical_length() >= 2 * panel.clock.season else 1


def usable_week(panel: Panel) -> int:
    """In steps, where the usable season is a day; otherwise 0."""
    return panel.clock.week if usable_season(panel) > 1 else 0


def longest_cycle(panel: Panel) -> int:
    """The week where data within the day holds four of them; otherwise the usable season."""
    week = usable_week(panel)
    return week if 0 < 4 * week <= panel.typical_length() else usable_season(panel)


def lasting_steps(clock: Clock) -> int:
    """When a change counts as lasting: after three days of hours, a week of days, or four longer steps."""
    if clock.freq is None:
        return max(3 * clock.season, 7) if clock.timetable and clock.week else 7
    stride = stride_of(clock.freq)
    if stride.unit == "microsecond":
        return max(3 * clock.season, 7)
    return 4 if stride.unit == "month" or stride.size > 1 else 7


def usable_year(panel: Panel) -> int:
    """52 weeks, on which most holidays fall again; 0 unless every series is long enough to learn that."""
    year, starts = 52 * usable_week(panel), panel.first_observed()
    shortest = panel.length - int(starts.where(starts < panel.length, 0).max())
    return year if shortest >= year + ROWS_AFTER_A_YEAR else 0


def cycles_of(panel: Panel) -> list[int]:
    """The season and, for data within the day, the week; then their multiples, in a history long enough."""
    season = usable_season(panel)
    if season == 1:
        return []
    longer = [*(count * usable_week(panel) for count in (1, 2, 3)), 2 * season, 3 * season]
    return [season, *(cycle for cycle in dict.fromkeys(longer) if 0 < 3 * cycle <= panel.typical_length())]


def gluonts_lags(clock: Clock) -> tuple[int, ...]:
    """None for steps without a frequency, and for some frequencies, such as two quarters."""
    if clock.freq is not None:
        from gluonts.time_feature import get_lags_for_frequency

        with suppress(AssertionError, ValueError):
            return tuple(map(int, get_lags_for_frequency(clock.freq)))
    return ()


def usable_lags(panel: Panel) -> tuple[int, ...]:
    """GluonTS's lags for the frequency and those around the season, as far back as training can see."""
    season = usable_season(panel)
    lags = {*range(1, SHORT_LAGS + 1), *(cycle * season + near for cycle in (1, 2, 3) for near in (-1, 0, 1))}
    if panel.clock.timetable:
        lags.update(cycle + near for cycle in cycles_of(panel) for near in (-1, 0, 1))
    else:
        lags.update(gluonts_lags(panel.clock))
    reach = max(int(0.45 * panel.typical_length()), season + 1)
    return tuple(sorted(int(lag) for lag in lags if 1 <= lag <= reach))
