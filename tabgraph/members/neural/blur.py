"""Blurring the time column in training, so that a network cannot learn single days by heart."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from tabgraph.data.encode import Encoder
from tabgraph.data.rows import Rows
from tabgraph.data.timeline import Timeline

# In deviations, for a date's first numbers: the season's two, the weekday, the day of the month.
NOISE = {0: 0.2, 1: 0.2, 3: 0.3}
HORIZONS = 2


@dataclass(frozen=True)
class Blur:
    timeline: Timeline
    noise: dict[int, float]  # by encoded number

    @classmethod
    def of(cls, encoder: Encoder) -> Self | None:
        if not encoder.timeline:
            return None
        sources = encoder.scaler.source
        dated = np.flatnonzero(encoder.number_columns[: len(sources)] == encoder.number_columns[-1])
        parts = {
            int(number): sources[number]
            - encoder.schema.number_columns.index(encoder.number_columns[number])
            for number in dated
        }
        return cls(encoder.timeline, {n: NOISE[part] for n, part in parts.items() if part in NOISE})

    def __call__(self, rows: Rows) -> Rows:
        """The rows with a noisy season, and a trend that lags as it will in a prediction."""
        numbers, noise = rows.numbers.copy(), np.array([*self.noise.values()])
        numbers[:, [*self.noise]] += noise * torch.randn(len(rows), len(noise)).numpy()
        lag = HORIZONS * self.timeline.horizon * torch.rand(len(rows)).numpy()
        numbers[:, -1] = self.timeline.trend(rows.time - lag)
        return replace(rows, numbers=numbers)
