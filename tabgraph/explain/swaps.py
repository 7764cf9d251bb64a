"""What a model predicts when one column of a row is swapped for another row's."""

from dataclasses import replace

import numpy as np

from tabgraph.data.encode import Encoder
from tabgraph.data.rows import Rows, spans
from tabgraph.explain.masking import masked_batch
from tabgraph.graph.metric import Metric
from tabgraph.model.model import Model

MOST_COLUMNS = 256
CELLS_AT_A_TIME = 1_000_000
SCREENED_ROWS = 2_000


def swapped_outputs(
    model: Model,
    rows: Rows,
    stored: np.ndarray,
    donors: Rows,
    columns: np.ndarray,
    *,
    outputs: np.ndarray,
) -> np.ndarray:
    """(columns, rows, outputs), with each of these schema columns in turn taken from `donors`.

    A changed row looks for its neighbours afresh, so a column also counts through the graph.
    One that is given the value that it had keeps its `outputs`.
    """
    encoder, swapped = model.encoder, np.tile(outputs, (len(columns), 1))
    width = 64 + rows.numbers.shape[1] + rows.codes.shape[1]
    every = np.arange(len(swapped))
    for span in spans(len(every), 1 + CELLS_AT_A_TIME // width):
        slot, row = np.divmod(every[span], max(len(rows), 1))
        own, other, column = rows[row], donors[row], columns[slot, None]
        numbers = np.where(encoder.number_columns == column, other.numbers, own.numbers)
        codes = np.where(encoder.code_columns == column, other.codes, own.codes)
        differs = (numbers != own.numbers).any(1) | (codes != own.codes).any(1)
        changed = replace(own, numbers=numbers, codes=codes)[differs]
        batch = masked_batch(model, changed, stored[row[differs]])
        swapped[every[span][differs]] = model.batch_outputs(batch)
    return swapped.reshape(len(columns), *outputs.shape)


def columns_to_swap(model: Model, count: int = MOST_COLUMNS) -> np.ndarray:
    """Every column in use, or a shortlist if there are too many to try."""
    if not model.graph:
        return model.encoder.used_columns
    return shortlist(model.encoder, model.graph.rows, count)


def shortlist(encoder: Encoder, rows: Rows, count: int) -> np.ndarray:
    """At most `count` of the columns in use: those that correlate most with the rows' labels."""
    if len(encoder.used_columns) <= count:
        return encoder.used_columns
    rows = rows.sample(SCREENED_ROWS)
    metric = Metric.plain(rows.numbers.shape[1], encoder.vocabulary.levels)
    target = encoder.task.vectors(rows.target)
    correlations = _standardised(metric(rows)).T @ _standardised(target)
    columns = np.append(encoder.number_columns, encoder.code_columns)[metric.features]
    strength = np.full(len(encoder.schema.columns), -1.0)
    np.maximum.at(strength, columns, np.square(correlations).sum(1))
    return np.sort(np.argsort(-strength, kind="stable")[:count])


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(0)) / (values.std(0) + 1e-6)
