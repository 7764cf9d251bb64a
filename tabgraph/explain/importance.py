"""How much a model relies on each column, over many rows."""

import numpy as np
import polars as pl

from tabgraph.data.rows import Rows, subset
from tabgraph.errors import InputError
from tabgraph.explain.masking import as_stored, masked_batch
from tabgraph.explain.swaps import MOST_COLUMNS, columns_to_swap, swapped_outputs
from tabgraph.model.model import Model

SAMPLED_ROWS = 2_000
MOST_SHUFFLES = 4
ENOUGH_UNSEEN_ROWS = 200


def table_importance(model: Model, frame: pl.DataFrame) -> pl.DataFrame:
    """Importance on the rows that are new to the model if there are enough, else on all.

    On its own training rows a model also leans on columns that it has merely learned by heart.
    """
    unseen = frame.filter(~model.has_seen(frame))
    chosen = unseen if unseen.height >= ENOUGH_UNSEEN_ROWS else frame
    return column_importance(model, model.encoder.encode(chosen))


def column_importance(
    model: Model, rows: Rows, size: int = SAMPLED_ROWS, most_columns: int = MOST_COLUMNS
) -> pl.DataFrame:
    """Shuffle each column among about `size` rows. The most important column comes first.

    `shift` is the mean change of the predicted value, or the probability that changes class.
    Rows with labels also give `loss_increase` and its standard `error`. A column that the model
    does not use scores 0, and one left off a wide table's shortlist is null.
    """
    labelled = len(rows.labelled) > 1
    rows = rows.sample(size) if labelled else rows[subset(np.arange(len(rows)), size)]
    if len(rows) < 2:
        raise InputError("Column importance shuffles columns, so it needs two rows or more.")
    encoder, task, columns = model.encoder, model.task, columns_to_swap(model, most_columns)
    (rows, stored), random = as_stored(model, rows), np.random.default_rng(0)
    shuffles = int(np.clip(size // len(rows), 1, MOST_SHUFFLES))
    own = np.tile(np.arange(len(rows)), shuffles)
    other = (own + random.integers(1, len(rows), len(own))) % len(rows)

    before = model.batch_outputs(masked_batch(model, rows, stored))
    measured = np.zeros((len(encoder.schema.columns), 3))
    measured[encoder.used_columns] = np.nan
    exposures = [i for i, column in enumerate(encoder.schema.columns) if column.role == "exposure"]
    for column in np.append(columns, exposures).astype(int):
        if column in exposures:  # It is no feature, and multiplies the prediction.
            after = before[own] + (rows.offset[other] - rows.offset[own])[:, None]
        else:
            (after,) = swapped_outputs(
                model, rows[own], stored[own], rows[other], column[None], outputs=before[own]
            )
        moved = abs(task.predictions(after) - task.predictions(before[own])).sum(1).mean()
        measured[column, 0] = moved / 2 if task.classes else moved
        if labelled:
            losses = task.row_losses(after, rows.target[own]).reshape(shuffles, -1).mean(0)
            increases = (losses - task.row_losses(before, rows.target)) * rows.weight
            increases /= rows.weight.mean()
            measured[column, 1:] = increases.mean(), increases.std(ddof=1) / np.sqrt(len(rows))

    names = ["shift", "loss_increase", "error"] if labelled else ["shift"]
    measures = dict(zip(names, measured.T, strict=False))
    importance = pl.DataFrame({"column": model.encoder.column_names, **measures}).fill_nan(None)
    by = "loss_increase" if labelled else "shift"
    return importance.sort(by, descending=True, nulls_last=True, maintain_order=True)
