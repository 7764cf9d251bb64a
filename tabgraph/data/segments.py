"""Kinds of row that are new: a category, or a range of a number, that was rare or absent."""

import numpy as np

from tabgraph.data.encode import Encoder
from tabgraph.data.rows import Rows

SEGMENT_ROWS = 20
SEGMENT_GROWTH = 5.0  # of a segment's share, from the earlier rows to the fresh
COMPARED_CELLS = 4_000_000


def new_segments(encoder: Encoder, earlier: Rows, fresh: Rows) -> list[np.ndarray]:
    """A mask of the fresh rows for each new segment."""
    earlier = earlier.sample(COMPARED_CELLS // (1 + len(encoder.used_columns)))
    masks: list[np.ndarray] = []
    if min(len(earlier), len(fresh)) < SEGMENT_ROWS:
        return masks

    def has_grown(now: np.ndarray, before: np.ndarray) -> np.ndarray:
        return (now >= SEGMENT_ROWS) & (now / len(fresh) > SEGMENT_GROWTH * before / len(earlier))

    for column, levels in enumerate(encoder.vocabulary.levels):
        now, before = (np.bincount(r.codes[:, column], minlength=levels) for r in (fresh, earlier))
        masks += [fresh.codes[:, column] == code for code in np.flatnonzero(has_grown(now, before))]
    for column in np.flatnonzero(encoder.is_plain_number).tolist():
        now, before = fresh.numbers[:, column], earlier.numbers[:, column]
        low, high = np.quantile(before, [0.002, 0.998])
        for beyond, was_beyond in ((now < low, before < low), (now > high, before > high)):
            masks += [beyond] * bool(has_grown(beyond.sum(), was_beyond.sum()))
    return masks
