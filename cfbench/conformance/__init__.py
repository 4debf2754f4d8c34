"""The conformance suite: what every forecaster must satisfy, ours and yours alike."""

from __future__ import annotations

from cfbench.conformance.checks import CHECKS
from cfbench.conformance.trial import Trial
from cfbench.errors import ModelError
from cfbench.models.interface import Forecaster

__all__ = ["CHECKS", "Trial", "check_model"]


def check_model(model: Forecaster) -> list[str]:
    """Train the model briefly on made-up data and run every check.

    Returns the names of the checks, all passed. Raises a `ModelError` that lists those that failed.
    """
    trial, failures = Trial(model), []
    for check in CHECKS:
        try:
            check(trial)
        except AssertionError as failure:
            failures.append(f"- {check.__name__}: {failure}")
    if failures:
        raise ModelError("\n".join([f"The model fails {len(failures)} of {len(CHECKS)} checks:", *failures]))
    return [check.__name__ for check in CHECKS]
