"""Looking at a table's rows without letting one that the model stores find its own label."""

from dataclasses import replace

import numpy as np
import polars as pl

from tabgraph.data.rows import Rows
from tabgraph.graph.origins import Origins
from tabgraph.members.base import Batch
from tabgraph.model.model import Model


def stored_positions(model: Model, rows: Rows) -> np.ndarray:
    """Where the graph stores each row, or -1. Among copies, one with the same label is taken."""
    if not model.graph:
        return np.full(len(rows), -1)
    wanted, stored = _identified(rows), _identified(model.graph.rows).with_row_index("position")
    stored = stored.join(wanted, "digest", "semi", maintain_order="left")

    def found(by: list[str]) -> pl.Series:
        first = stored.unique(by, keep="first")
        return wanted.join(first, by, "left", maintain_order="left")["position"].cast(pl.Int64)

    return found(["digest", "label"]).fill_null(found(["digest"])).fill_null(-1).to_numpy()


def as_stored(model: Model, rows: Rows) -> tuple[Rows, np.ndarray]:
    """The rows and their `stored_positions`. A stored row's text is scored without its label."""
    stored, slots = stored_positions(model, rows), model.encoder.score_slots
    numbers = rows.numbers.copy()
    if model.graph:
        numbers[stored >= 0, slots] = model.graph.rows.numbers[stored[stored >= 0], slots]
    return replace(rows, numbers=numbers), stored


def masked_batch(model: Model, rows: Rows, stored: np.ndarray) -> Batch:
    """The rows, each linked as in training: not to itself, its own group or later rows."""
    return Batch.of_new(rows, model.graph, Origins.of_rows(rows, stored))


def _identified(rows: Rows) -> pl.DataFrame:
    return pl.DataFrame({"digest": rows.digest, "label": rows.target})
