"""Numbers onto one scale, with statistics from the training rows."""

from dataclasses import dataclass
from typing import Self

import numba
import numpy as np

LARGEST = 1e100  # Squares and cubes of larger values overflow.
SOFT_LIMIT = 6.0
SKEWED = 3.0


@dataclass(frozen=True)
class Scaler:
    """Standardises and softly clips each column that varies, and flags those that have gaps."""

    source: np.ndarray  # the input column of each output
    is_flag: np.ndarray  # whether the output only says that the value is missing
    centre: np.ndarray
    knee: np.ndarray  # where a long tail turns logarithmic; 0 for no such turn
    mean: np.ndarray
    deviation: np.ndarray
    gain: np.ndarray  # applied last

    @classmethod
    def fit(cls, numbers: np.ndarray, shorten_tails: bool) -> Self:
        outputs: list[tuple[float, ...]] = []
        for source, column in enumerate(np.asfortranarray(numbers).T):
            present = column[~np.isnan(column)]
            finite = present[np.abs(present) < LARGEST]
            if len(finite) and finite.min() < finite.max():
                outputs.append((source, False, *_statistics(finite, shorten_tails)))
            if 0 < len(present) < len(column):
                outputs.append((source, True, 0, 0, 1 - len(present) / len(column), 0.5))
        sources, is_flag, *statistics = np.array(outputs, float).reshape(-1, 6).T.copy()
        statistics.append(np.ones(len(sources)))
        return cls(sources.astype(np.int64), is_flag.astype(bool), *statistics)

    def __call__(self, numbers: np.ndarray) -> np.ndarray:
        return _scale(np.require(numbers, np.float64, ["C", "W"]), **vars(self))


def _statistics(values: np.ndarray, shorten_tails: bool) -> tuple[float, float, float, float]:
    centre, knee = values.mean(), 0.0
    deviation = values.std() or 1.0
    standard = (values - centre) / deviation
    if not ((values > values.min()) & (values < values.max())).any():
        # Two values: a rare one must not lie many deviations away.
        return centre, 0, 0, np.ptp(values) / 2
    if shorten_tails and abs((standard * standard * standard).mean()) > SKEWED:
        centre = np.median(values)
        knee = np.median(np.abs(values[values != centre] - centre))
        shortened = np.arcsinh((values - centre) / knee)
        return centre, knee, shortened.mean(), shortened.std()
    return centre, 0, 0, deviation


@numba.njit(cache=True, nogil=True)
def _scale(
    numbers: np.ndarray,
    *,
    source: np.ndarray,
    is_flag: np.ndarray,
    centre: np.ndarray,
    knee: np.ndarray,
    mean: np.ndarray,
    deviation: np.ndarray,
    gain: np.ndarray,
) -> np.ndarray:
    scaled = np.zeros((len(numbers), len(source)), np.float32)
    for row in range(len(numbers)):
        for out in range(len(source)):
            value = numbers[row, source[out]] - centre[out]
            if is_flag[out]:
                value = 1.0 if np.isnan(value) else 0.0
            elif np.isnan(value):
                continue
            elif knee[out]:
                value = np.arcsinh(value / knee[out])
            standard = min(max((value - mean[out]) / deviation[out], -LARGEST), LARGEST)
            scaled[row, out] = gain[out] * standard / np.sqrt(1 + (standard / SOFT_LIMIT) ** 2)
    return scaled
