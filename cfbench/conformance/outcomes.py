"""How a check can end."""

PASSED, FAILED, NOT_APPLICABLE = "passed", "failed", "not applicable"


class NotApplicable(Exception):
    """The model lacks what a check is about. The message says what."""
