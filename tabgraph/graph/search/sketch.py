"""Rows of many dimensions are compared first in a few of their principal components.

A distance there is never more than the true one, so it can rule most rows out.
"""

import numba
import numpy as np

from tabgraph.data.rows import subset

WIDTHS = (12, 16, 24, 32, 48, 64, 96, 128)
LEAST_DIMENSIONS = 64
SAMPLED_CELLS = 4_000_000
SAMPLED_QUERIES = 32
COST_OF_CONFIRMING = 10  # a row's full distance, against the same arithmetic within a tile


def choose_basis(points: np.ndarray, nodes: np.ndarray, k: int, seed: int) -> np.ndarray:
    """(width, dimensions) orthonormal rows for the least work; no rows if a sketch saves none."""
    dimensions = points.shape[1]
    none = np.empty((0, dimensions), np.float32)
    if dimensions < LEAST_DIMENSIONS:
        return none
    sample = points[subset(nodes, max(SAMPLED_CELLS // dimensions, 2 * k + 256), seed)]
    sample -= sample.mean(0)
    widths = [width for width in WIDTHS if 2 * width <= dimensions]
    basis = _principal_axes(sample[:: 1 + len(sample) // 2_000], widths[-1])
    sketches = sample @ basis.T
    queries = slice(None, None, 1 + len(sample) // SAMPLED_QUERIES)
    squares = _squares(sample[queries], sample)
    radii = np.partition(squares, k, axis=1)[:, [k]].clip(1e-12)
    # Rules of thumb: the rows that a query scans, and how those that seem near outgrow the sample.
    scanned, growth = 30 * np.sqrt(len(nodes)), np.cbrt(len(nodes) / len(sample))

    def work(width: int) -> float:
        shares = _squares(sketches[queries, :width], sketches[:, :width]) / radii
        unresolved = (shares < min(1, shares[squares <= radii].max())).sum(1)
        return scanned * width + COST_OF_CONFIRMING * dimensions * growth * unresolved.mean()

    best = min(widths, key=work)
    return basis[:best] if work(best) < 0.7 * scanned * dimensions else none


def sketch(points: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return _project(points, basis) if len(basis) else points


def _principal_axes(sample: np.ndarray, count: int) -> np.ndarray:
    from sklearn.utils.extmath import randomized_svd  # Predictions do without this slow import.

    axes = randomized_svd(sample.astype(float), count, n_iter=3, random_state=0)[2]
    return np.ascontiguousarray(axes, np.float32)


def _squares(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    lengths = [np.einsum("ij,ij->i", table, table) for table in (queries, points)]
    return lengths[0][:, None] + lengths[1] - 2 * queries @ points.T


@numba.njit(cache=True, nogil=True, fastmath=True)
def _project(points: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Row by row: a matrix product rounds differently from one batch to the next."""
    sketches = np.empty((len(points), len(basis)), np.float32)
    for row in range(len(points)):
        for axis in range(len(basis)):
            total = np.float32(0)
            for dimension in range(points.shape[1]):
                total += points[row, dimension] * basis[axis, dimension]
            sketches[row, axis] = total
    return sketches
