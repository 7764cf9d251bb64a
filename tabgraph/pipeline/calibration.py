"""Calibrating a regressor's intervals on the rows that its folds held out."""

import numpy as np

from tabgraph.data.dataset import Dataset
from tabgraph.data.rows import subset
from tabgraph.data.task import Regression
from tabgraph.members.base import Batch
from tabgraph.model.evidence import LEVEL, evidence
from tabgraph.model.intervals import FEWEST_ROWS, Intervals
from tabgraph.pipeline.members import Judged

CALIBRATED_ROWS = 20_000


def calibrate(data: Dataset, judged: Judged) -> tuple[Intervals | None, np.ndarray | None]:
    """The intervals, and `HeldOut.bounds`. None for classes, or with too few rows."""
    held_out, task = judged.held_out, judged.held_out.task
    if not isinstance(task, Regression) or len(held_out.rows) < FEWEST_ROWS:
        return None, None
    chosen = subset(np.arange(len(held_out.rows)), CALIBRATED_ROWS)
    parts = []
    for fold in judged.folds:
        own = chosen[np.isin(held_out.rows.position[chosen], data.fold(fold).valid.position)]
        graph = judged.graphs.value.of(fold) if judged.graphs else None
        batch = Batch.of_new(held_out.rows[own], graph)
        heads = {name: fitted.heads[None, own] for name, fitted in judged.members.items()}
        parts.append(evidence(task, judged.blends["blend"], heads, batch))
    found = np.concatenate(parts)
    found[:, LEVEL] = held_out.outputs["blend"][chosen, 0]  # by a blend that did not see the row
    intervals, own_bounds = Intervals.fit(task, held_out.rows[chosen], found)
    bounds = np.full((len(held_out.rows), own_bounds.shape[1]), np.nan)
    bounds[chosen] = own_bounds
    return intervals, bounds
