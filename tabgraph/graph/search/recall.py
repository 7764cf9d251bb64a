"""How far a search must look to reach a recall, and how far it can afford to."""

from dataclasses import dataclass

import numpy as np

from tabgraph.graph.search.cells import Cells, cell_of_each_row
from tabgraph.graph.search.scan import EXACT, FADE, ProbeRadius, squares_to_centres
from tabgraph.graph.search.sketch import sketch
from tabgraph.graph.search.tiles import TILE

DEFAULT_RECALL = 0.99
# In multiplications. A whole graph may take the first; beyond that, each row takes the second.
WORK_FOR_ANY_GRAPH = 3e11
WORK_FOR_A_ROW = 3e5
TUNING_WORK_A_SECOND = 2e9  # of the search's time
LEAST_RADIUS = 0.01


def borders(cells: Cells, sketches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(queries, cells): the least distance of a cell's rows, and its centre's from the home's."""
    squares = squares_to_centres(cells, sketches)
    gaps = np.sqrt(squares_to_centres(cells, cells.centres[squares.argmin(1)]))
    return (squares - squares.min(1, keepdims=True)) / (2 * gaps + 1e-20), gaps


def radius_needed(cells: Cells, sketches: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """(queries, cells): the least radius at which a query of this k-th distance visits a cell."""
    distances, gaps = borders(cells, sketches)
    fades = np.empty_like(gaps)
    np.put_along_axis(fades, gaps.argsort(1), np.arange(1, gaps.shape[1] + 1) ** FADE, axis=1)
    return distances / (radii[:, None] + 1e-12) * fades


def rows_scanned(cells: Cells, needed: np.ndarray, radius: float) -> float:
    return float(((needed <= radius) @ np.diff(cells.starts)).mean() * TILE)


@dataclass(frozen=True)
class RecallTarget:
    """A recall to clear. If `bounded`, it gives way where it would take quadratic time."""

    recall: float
    bounded: bool = False
    seconds: float = np.inf  # for the whole search, to which it gives way too

    def sample_size(self, rows: int, work_for_a_query: int) -> int:
        """How many rows to search for exactly, in order to tune the index."""
        wanted = np.clip(max(12 / (1 - self.recall), min(rows / 120, 3_600)), 1_200, 12_000)
        return int(min(wanted, max(150, TUNING_WORK_A_SECOND * self.seconds / work_for_a_query)))

    def radius(
        self, cells: Cells, queries: np.ndarray, true_ids: np.ndarray, radii: np.ndarray
    ) -> ProbeRadius:
        """From sample queries, their true neighbours and their k-th distances.

        It spends two thirds of the allowed misses, which leaves a margin for the sample's error.
        """
        sketches = sketch(queries, cells.basis)
        misses = (1 - self.recall) * 2 / 3 * (3 / 4 if len(cells.basis) else 1)
        needed = radius_needed(cells, sketches, radii)
        for_true = np.take_along_axis(needed, cell_of_each_row(cells)[true_ids], 1)
        radius = np.quantile(for_true, 1 - misses)
        if self.bounded:
            allowed = max(WORK_FOR_A_ROW, WORK_FOR_ANY_GRAPH / cells.ids.size)
            rows = allowed / sketches.shape[1]
            needed[np.isinf(radii)] = np.inf  # A row that may see next to nothing skips the cells.
            while radius > LEAST_RADIUS and rows_scanned(cells, needed, radius) > rows:
                radius *= 0.9
                misses = (for_true > radius).mean()

        sketch_radius = EXACT
        if len(cells.basis):  # The sketch may miss a third as many as the cells do.
            theirs = sketch(cells.points[true_ids.ravel()], cells.basis)
            gaps = theirs.reshape(*true_ids.shape, -1) - sketches[:, None]
            shares = np.linalg.norm(gaps, axis=2) / (radii[:, None] + 1e-12)
            sketch_radius = EXACT * np.quantile(shares[true_ids >= 0], 1 - misses / 3)
        return ProbeRadius(
            float(max(radius, LEAST_RADIUS)), float(max(sketch_radius, LEAST_RADIUS))
        )
