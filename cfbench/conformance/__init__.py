"""The conformance suite: what every forecaster must satisfy, ours and yours alike."""

from __future__ import annotations

from cfbench.conformance.checks import CHECKS
from cfbench.conformance.outcomes import NOT_APPLICABLE, PASSED, NotApplicable
from cfbench.conformance.trial import Trial
from cfbench.errors import ModelError
from cfbench.models.interface import Forecaster

__all__ = ["CHECKS", "Trial", "check_model"]


class Passed(list[str]):
    """The names of the checks that were passed. `not_applicable` holds the others, each with its reason."""

    def __init__(self) -> None:
        super().__init__()
        self.not_applicable: dict[str, str] = {}

    def __repr__(self) -> str:
        others = (f"{NOT_APPLICABLE}: {name} ({reason})" for name, reason in self.not_applicable.items())
        return "\n".join([*(f"{PASSED}: {name}" for name in self), *others])


def check_model(model: Forecaster) -> Passed:
    """Train the model briefly on made-up data and run every check. A `ModelError` lists those that failed."""
    trial, passed, failures = Trial(model), Passed(), []
    for check in CHECKS:
        try:
            check(trial)
            passed.append(check.__name__)
        except NotApplicable as reason:
            passed.not_applicable[check.__name__] = str(reason)
        except AssertionError as failure:
            failures.append(f"- {check.__name__}: {failure}")
    if failures:
        raise ModelError("\n".join([f"The model fails {len(failures)} of {len(CHECKS)} checks:", *failures]))
    return passed
