"""The links that an item may have: the items with which it shares the most users."""

from itertools import pairwise, starmap

import numpy as np
from scipy.sparse import csr_array

CELLS_AT_A_TIME = 2**24
LONGEST_HISTORY = 2_000
SHRINKAGE = 20


def candidate_links(histories: csr_array, count: int) -> np.ndarray:
    """(items, count) nearest items by a cosine that distrusts rare items.

    An item is never its own neighbour: its own number fills the places that it has no link for.
    """
    by_user = _thinned(histories.astype(np.float32))
    by_item = by_user.T.tocsr()
    size, norms = by_item.shape[0], np.sqrt(by_item.sum(1) + SHRINKAGE)
    links = np.tile(np.arange(size)[:, None], count)
    step = max(1, CELLS_AT_A_TIME // size)
    for start in range(0, size, step):
        shared = by_item[start : start + step] @ by_user
        for item, span in enumerate(starmap(slice, pairwise(shared.indptr)), start):
            others = shared.indices[span]
            nearest = others[np.lexsort((others, -shared.data[span] / norms[others]))]
            nearest = nearest[nearest != item][:count]
            links[item, : len(nearest)] = nearest
    return links


def _thinned(histories: csr_array) -> csr_array:
    """A crawler that has every item would cost the square of the catalogue."""
    lengths = np.diff(histories.indptr)
    draws = np.random.default_rng(0).random(histories.nnz)
    histories.data *= draws * lengths.repeat(lengths) < LONGEST_HISTORY
    histories.eliminate_zeros()
    return histories
