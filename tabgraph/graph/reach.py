"""How far a search must reach for a recall, and how far it can afford to."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from tabgraph.graph.scan import Cells
from tabgraph.graph.tiles import TILE

DEFAULT_RECALL = 0.99
# In multiplications. A whole graph may take the first; beyond that, each row takes the second.
WORK_FOR_ANY_GRAPH = 5e11
WORK_FOR_A_ROW = 1.5e6


@dataclass(frozen=True)
class Goal:
    """A recall to clear. If `bounded`, it gives way where it would take quadratic time."""

    recall: float
    bounded: bool = False

    @property
    def sample_size(self) -> int:
        return int(np.clip(12 / (1 - self.recall + 1e-9), 1_200, 12_000))

    def reach(
        self, cells: Cells, queries: np.ndarray, true_cells: np.ndarray, radii: np.ndarray
    ) -> float:
        """From sample queries, the cells of their true neighbours and their k-th distances."""
        if self.recall == 1:
            return 1.001
        squares = cdist(queries, cells.centres, "sqeuclidean")
        gaps = cdist(cells.centres[squares.argmin(1)], cells.centres)
        borders = (squares - squares.min(1, keepdims=True)) / (2 * gaps + 1e-30)
        needed = borders / (radii[:, None] + 1e-12)
        # Aiming at six tenths of the allowed misses leaves a margin for the sample's error.
        reach = np.quantile(np.take_along_axis(needed, true_cells, 1), 1 - 0.6 * (1 - self.recall))
        if self.bounded:
            allowed = max(WORK_FOR_A_ROW, WORK_FOR_ANY_GRAPH / cells.ids.size)
            work = np.diff(cells.starts) * TILE * queries.shape[1]
            while reach > 0.01 and ((needed <= reach) @ work).mean() > allowed:
                reach = 0.9 * min(reach, 1)
        return float(np.clip(reach, 0.01, 1))
