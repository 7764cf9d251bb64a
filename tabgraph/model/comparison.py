"""Comparing contenders on the same rows."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Losses:
    """For each row: each contender's loss, its weight, and the group that it varies with."""

    challenger: np.ndarray
    constant: np.ndarray
    champion: np.ndarray | None
    weight: np.ndarray
    group: np.ndarray
    measure: str = "loss"
    baseline: str = "a constant guess"
