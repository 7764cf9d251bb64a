"""FAISS divides the rows into cells."""

import numpy as np

from tabgraph.graph.partitions import thread_count
from tabgraph.table.rows import spans, subset

ONE_CELL = 2_000  # Up to so many rows, comparing every pair is the quickest search.
ROWS_PER_CENTRE = 24


def divide(points: np.ndarray, members: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The k-means centres of the member points, and each member's cell."""
    if len(members) <= ONE_CELL:
        return np.zeros((1, points.shape[1]), np.float32), np.zeros(len(members), np.int64)
    import faiss  # Predictions need none of it.

    faiss.omp_set_num_threads(thread_count())
    count = int(min(np.sqrt(len(members)), len(members) / 128))
    kmeans = faiss.Kmeans(
        points.shape[1], count, niter=6, seed=seed % 2**31, min_points_per_centroid=1
    )
    kmeans.train(points[subset(members, ROWS_PER_CENTRE * count, seed)])
    homes = [kmeans.assign(points[members[span]])[1] for span in spans(len(members), 65_536)]
    return np.asarray(kmeans.centroids), np.concatenate(homes)
