"""The state-space model's settings, and its limits."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from cfbench.errors import require_choice, require_count
from cfbench.models.ssm.table import INTERCEPT, Term

MAX_VARIABLES = 60
MAX_ROWS = 20_000
MAX_CANDIDATES, MAX_SAEM_TERMS = 300, 30  # variables × (lags + 1), for each estimator
MAX_RESPONSE_STEPS = 200
MAX_LAG = 24
MAX_ORDER = 5
LEAST_ROWS = 30
TRANSFORMS = ("none", "log", "difference", "log_difference")

Edge = tuple[int, int, int]  # (cause, effect, lag)


@dataclass(frozen=True)
class Dynamics:
    """How coefficients and noise behave."""

    order: int = 1  # of each coefficient's autoregression
    volatility_order: int = 1  # of each log variance's; 0 for a constant variance
    noise: str = "mixture"
    restart: int | None = None  # rows after which a fit lets the drift start afresh, which is far quicker

    def __post_init__(self) -> None:
        require_count("order", self.order, most=MAX_ORDER)
        require_count("volatility_order", self.volatility_order, least=0, most=MAX_ORDER)
        require_choice("noise", self.noise, ("mixture", "gaussian"))

    @property
    def outliers(self) -> bool:
        return self.noise == "mixture"


@dataclass(frozen=True)
class GraphSpace:
    """The graphs that may be found.

    A required edge may have a longer lag, or come from a given variable, numbered from `variables` on.
    """

    variables: int
    lags: int = 1
    required: frozenset[Edge] = frozenset()
    forbidden: frozenset[Edge] = frozenset()
    drift_reach: int = MAX_LAG  # the largest lag up to `lags` at which a coefficient may drift

    @cached_property
    def terms(self) -> list[Term]:
        """All that any equation may hold."""
        free = {(variable, lag) for lag in range(self.lags + 1) for variable in range(self.variables)}
        return sorted({INTERCEPT, *free, *((cause, lag) for cause, _, lag in self.required)})

    def allows(self, effect: int, term: Term) -> bool:
        cause, lag = term
        free = cause < self.variables and lag <= self.lags and term != (effect, 0)
        return (cause, effect, lag) in self.required or (free and (cause, effect, lag) not in self.forbidden)

    def needs(self, effect: int) -> list[Term]:
        return sorted((cause, lag) for cause, target, lag in self.required if target == effect)
