"""Ranking labelled rows by how much the model and their neighbours contradict their labels."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from tabgraph.data.rows import Rows, spans, subset
from tabgraph.errors import InputError
from tabgraph.explain.masking import as_stored, masked_batch
from tabgraph.members.base import Batch
from tabgraph.model.model import Model
from tabgraph.model.neighbours import neighbour_labels

# A network can learn a wrong label by heart. The neighbours' vote never sees the row's own label.
VOTE_SHARE = 0.25
ROWS_AT_A_TIME = 32_768


def stored_suspects(model: Model, size: int | None = None) -> pl.DataFrame:
    """Rank the labelled rows that the model stores, or `size` of them."""
    assert model.graph
    graph, rows = model.graph, model.graph.rows
    chosen = subset(np.flatnonzero(~np.isnan(rows.target)), size or len(rows))
    # A row of weight zero is not a node, so its neighbours have yet to be found.
    linked, weightless = chosen[rows.weight[chosen] > 0], chosen[rows.weight[chosen] == 0]

    def batches() -> Iterator[Batch]:
        for span in spans(len(linked), ROWS_AT_A_TIME):
            yield Batch.of_stored(rows, linked[span], graph)
        yield masked_batch(model, rows[weightless], weightless)

    return _ranked(model, batches())


def suspects(model: Model, parts: Iterable[Rows]) -> pl.DataFrame:
    """Rank any labelled rows, whether the model stores them or not."""
    labelled = (rows[~np.isnan(rows.target)] for rows in parts)
    return _ranked(model, (masked_batch(model, *as_stored(model, r)) for r in labelled))


def table_suspects(model: Model, chunks: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Rank the labelled rows of a table that comes in chunks. `row` counts through them all."""

    def parts() -> Iterator[Rows]:
        start, target = 0, model.encoder.target.name
        for chunk in chunks:
            if target not in chunk.columns:
                raise InputError(f"Checking labels needs the column {target!r}.")
            rows = model.encoder.encode(chunk)
            yield replace(rows, position=rows.position + start)
            start += chunk.height

    return suspects(model, parts())


def _ranked(model: Model, batches: Iterable[Batch]) -> pl.DataFrame:
    judge = _judged_labels if model.task.classes else _judged_values
    parts = [
        pl.DataFrame(
            {
                "row": batch.rows.position,
                "key": batch.rows.keys,
                "label": model.task.decode(batch.rows.target),
                **judge(model, batch),
            }
        )
        for batch in batches
        if len(batch.rows)
    ]
    if not parts:
        raise InputError(f"No row has a {model.encoder.target.name!r} that the model knows.")
    return pl.concat(parts).fill_nan(None).sort(["suspicion", "row"], descending=[True, False])


def _judged_labels(model: Model, batch: Batch) -> dict[str, np.ndarray | pl.Series]:
    """`suspicion` is the probability of any label but the row's own."""
    belief, (theirs, shares) = model.batch_predictions(batch), neighbour_labels(batch)
    every, own = np.arange(len(belief)), batch.rows.target.astype(int)
    vote, linked = np.zeros_like(belief), shares.any(1)
    np.add.at(vote, (every[:, None], theirs.astype(int)), shares)
    belief += VOTE_SHARE * np.expand_dims(linked, 1) * (vote - belief)
    return {
        "likely_label": model.task.decode(belief.argmax(1)),
        "suspicion": 1 - belief[every, own],
        "neighbours_agreeing": np.where(linked, vote[every, own], np.nan),
    }


def _judged_values(model: Model, batch: Batch) -> dict[str, np.ndarray | pl.Series]:
    """`suspicion` is the gap to the likely value, over the spread that is usual near the row."""
    belief, (theirs, shares) = (
        model.task.means(model.batch_outputs(batch))[:, 0],
        neighbour_labels(batch),
    )
    vote, linked = (shares * theirs).sum(1), shares.any(1)
    belief += VOTE_SHARE * linked * (vote - belief)
    # The floor, in the target's deviations, keeps neighbours that happen to agree from accusing.
    spread = np.sqrt((shares * np.square(theirs - vote[:, None])).sum(1) + 0.3**2)
    return {
        "likely_label": model.task.decode(belief),
        "suspicion": abs(batch.rows.target - belief) / spread,
        "neighbours_mean": model.task.decode(np.where(linked, vote, np.nan)),
    }
