"""Which of the nearest rows become edges, and their RBF weights."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tabgraph.config.models import GraphSettings, Sparsifier
from tabgraph.graph.search.index import Neighbours

KEPT_BY_DEFAULT_EPSILON = 0.8


@dataclass(frozen=True)
class Kernel:
    sparsifier: Sparsifier
    gamma: float
    epsilon: float

    @classmethod
    def fit(cls, nearest: Neighbours, settings: GraphSettings) -> Self:
        """By default the median edge weighs 1/e, and ε keeps four fifths of the edges."""
        sample = nearest.distances[:: 1 + len(nearest.distances) // 20_000].astype(float)
        squares = np.square(sample[np.isfinite(sample) & (sample > 0)])
        median, far = (
            np.quantile(squares, [0.5, KEPT_BY_DEFAULT_EPSILON]) if len(squares) else (1, 1)
        )
        gamma = settings.gamma or float(1 / median)
        return cls(settings.sparsifier, gamma, settings.epsilon or float(np.exp(-gamma * far)))

    def weights(self, nearest: Neighbours, stored: Neighbours) -> np.ndarray:
        """(rows, k) weights, 0 where there is no edge.

        Mutual means that the row lies within its neighbour's own k-th distance. That is frozen,
        so the rule serves new rows as well.
        """
        similarity = np.exp(-self.gamma * np.square(nearest.distances, dtype=float))
        kept = nearest.ids >= 0
        if self.sparsifier == "mutual_knn":
            kept &= nearest.distances <= stored.distances[nearest.ids, -1]
        elif self.sparsifier != "knn":
            kept &= similarity >= self.epsilon
        if self.sparsifier == "epsilon":
            return kept.astype(np.float32)
        # The floor keeps a far row's edges, whose weights would round to zero.
        return (kept * similarity.clip(1e-30)).astype(np.float32)

    def capped_rows(self, nearest: Neighbours) -> int:
        """How many rows of an ε-graph reached the greatest degree, and may have lost edges."""
        if "epsilon" not in self.sparsifier:
            return 0
        last = np.exp(-self.gamma * np.square(nearest.distances[:, -1], dtype=float))
        return int(((last >= self.epsilon) & (nearest.ids[:, -1] >= 0)).sum())
