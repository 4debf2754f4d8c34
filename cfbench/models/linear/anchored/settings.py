"""The anchored model's settings."""

from __future__ import annotations

from typing import NamedTuple


class AnchoredSettings(NamedTuple):
    units: int  # the most that a network may grow; 0 leaves the model linear
    shared_scale: bool  # whether series that follow one process are pooled on one scale
    yearly_lag: bool  # whether a long history of hourly or finer data gets the lag of 52 weeks
    harmonics: bool  # whether half the members hold the season as Fourier terms
    robust: bool  # whether rows in logarithms are weighted by the Student-t's likelihood
    seasonal_noise: bool  # whether the noise has a size for each point of the season
    recent_noise: bool  # whether it follows the size of the latest errors
    novelty: bool  # whether it grows with a history's distance from the training data
    shaped_effects: bool  # whether a lever's effect may bend, or spread over later steps
    links: bool  # whether series read those that drive them, and past covariates are forecast with them
