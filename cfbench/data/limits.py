"""The largest jobs that cfbench takes on. Anything larger is refused before it is allocated."""

from cfbench.errors import InputError, require_count

MAX_SERIES = 2_000_000
MAX_LENGTH = 10_000_000
MAX_CELLS = 500_000_000  # series × steps of the longest series
MAX_HORIZON = 10_000
MAX_FORECAST_CELLS = 100_000_000  # series × windows × horizon × replicas
MAX_SAMPLES = 10_000
MAX_REPLICAS = 100


def require_panel_fits(series: int, length: int) -> None:
    require_count("The number of series", series, most=MAX_SERIES)
    require_count("The length of the longest series", length, most=MAX_LENGTH)
    if series * length > MAX_CELLS:
        raise InputError(
            f"{series:,} series of up to {length:,} steps are above the limit of {MAX_CELLS:,} values. "
            "Use fewer series or a shorter period."
        )


def require_windows(horizon: int, windows: int) -> None:
    require_count("horizon", horizon, most=MAX_HORIZON)
    require_count("windows", windows, least=0)
