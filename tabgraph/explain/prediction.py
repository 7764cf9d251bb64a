"""Explaining a prediction: the stored rows that it leaned on, and the columns that mattered."""

import json
from dataclasses import dataclass

import numpy as np
import polars as pl
import torch

from tabgraph.data.metrics import chosen_classes
from tabgraph.data.rows import Rows, spans
from tabgraph.data.schema import canonical_text
from tabgraph.data.values.lists import spelt_out
from tabgraph.errors import InputError
from tabgraph.explain.swaps import columns_to_swap, swapped_outputs
from tabgraph.members.base import Batch
from tabgraph.members.gcn.member import Gcn
from tabgraph.model.model import Model

DONORS = 16
ROWS_AT_A_TIME = 64


@dataclass(frozen=True)
class Explanation:
    """Three frames that share `row`, the position among the explained rows.

    An `effect` is how far the predicted value, or the predicted label's probability, would fall
    without that neighbour, or with other rows' values in that column.
    """

    predictions: pl.DataFrame  # row, prediction, and its probability if it is a label
    neighbours: pl.DataFrame  # row, training_row, key, label, distance, weight, effect
    columns: pl.DataFrame  # row, column, value, effect

    def as_json(self) -> pl.Series:
        """One JSON object for each row."""
        records = self.predictions.drop("row").to_dicts()
        for name, frame in (("neighbours", self.neighbours), ("columns", self.columns)):
            for record in records:
                record[name] = []
            for entry in frame.iter_rows(named=True):
                records[entry.pop("row")][name].append(entry)
        return pl.Series("explanation", map(json.dumps, records), dtype=pl.String)


def explain(
    model: Model, frame: pl.DataFrame, neighbours: int = 5, columns: int = 5
) -> Explanation:
    """Each row's heaviest neighbours and most telling columns. `neighbours=0` reveals no row."""
    if min(neighbours, columns) < 0:
        raise InputError("The number of neighbours or columns to show cannot be negative.")
    encoded = model.encoder.encode_features(frame)
    donors, swapped = _donors(model, encoded), columns_to_swap(model)
    parts = []
    for span in spans(len(encoded), ROWS_AT_A_TIME):
        batch = Batch.of_new(encoded[span], model.graph)
        predictions = model.task.predictions(outputs := model.batch_outputs(batch))
        chosen = chosen_classes(predictions, model.threshold)
        level = predictions[np.arange(len(chosen)), chosen]
        explained = _Explained(model, batch, outputs, chosen, level)
        parts.append(
            (
                explained.predictions(),
                explained.neighbours(neighbours),
                explained.columns(frame, donors, swapped, columns),
            )
        )
    return Explanation(*(pl.concat(frames) for frames in zip(*parts, strict=True)))


def without_edges(batch: Batch, dropped: np.ndarray) -> Batch:
    """The batch less the edges of a (rows, edges) mask."""
    assert batch.links
    weights = np.where(dropped, 0, batch.links.weights)
    ids = np.where(dropped, -1, batch.links.ids)
    links = batch.links._replace(ids=ids, weights=weights, degrees=weights.sum(1))
    return batch._replace(links=links)


@torch.inference_mode()
def attention(model: Model, batch: Batch) -> np.ndarray:
    """(rows, edges): the weight that the row-graph network gave each neighbour."""
    assert batch.links
    weights = [gcn.network(batch).attention.cpu().numpy() for gcn in model.parts(Gcn)]
    return np.mean(weights or [batch.links.weights], 0)


@dataclass(frozen=True)
class _Explained:
    model: Model
    batch: Batch
    outputs: np.ndarray
    chosen: np.ndarray  # the output that is explained: the predicted class, or 0 for a value
    level: np.ndarray  # that output's value

    def predictions(self) -> pl.DataFrame:
        encoder, row = self.model.encoder, self.batch.rows.position
        if not encoder.task.classes:
            return pl.DataFrame({"row": row, "prediction": self.level})
        label = encoder.target.decode(self.chosen)
        return pl.DataFrame({"row": row, "prediction": label, "probability": self.level})

    def neighbours(self, count: int) -> pl.DataFrame:
        rows, links, graph, _ = self.batch
        if links and graph:
            weights = attention(self.model, self.batch)
            row, edge = _largest(weights, count)
            row, edge = (index[links.ids[row, edge] >= 0] for index in (row, edge))
            dropped = np.arange(weights.shape[1]) == edge[:, None]
            without = self.model.batch_predictions(without_edges(self.batch.take(row), dropped))
            effect = self.level[row] - without[np.arange(len(row)), self.chosen[row]]
            found = graph.rows[links.ids[row, edge]]
            distance, weight = links.distances[row, edge], weights[row, edge]
        else:
            row, found = np.empty(0, int), rows[:0]
            distance = weight = effect = np.empty(0)
        return pl.DataFrame(
            {
                "row": rows.position[row],
                "training_row": found.position,
                "key": found.keys,
                "label": self.model.task.decode(found.target),
                "distance": distance.astype(float),
                "weight": weight.astype(float),
                "effect": effect,
            }
        )

    def columns(
        self, frame: pl.DataFrame, donors: Rows, columns: np.ndarray, count: int
    ) -> pl.DataFrame:
        rows, columns = self.batch.rows, columns if count else columns[:0]
        row, donor = np.divmod(np.arange(len(rows) * len(donors)), len(donors))
        unstored = np.full(len(row), -1)
        outputs = swapped_outputs(
            self.model, rows[row], unstored, donors[donor], columns, outputs=self.outputs[row]
        )
        outputs = self.model.task.predictions(outputs)
        levels = outputs[:, np.arange(len(row)), self.chosen[row]]
        effects = self.level - levels.reshape(len(columns), len(rows), len(donors)).mean(2)
        row, slot = _largest(abs(effects.T), count)
        positions, known = rows.position[row], self.model.encoder.column_names
        names = [known[column] for column in columns[slot]]
        values = [
            canonical_text(spelt_out(frame.get_column(name).slice(position, 1))).item()
            if name in frame.columns
            else None
            for name, position in zip(names, positions.tolist(), strict=True)
        ]
        return pl.DataFrame(
            {"row": positions, "column": names, "value": values, "effect": effects[slot, row]},
            schema_overrides={"column": pl.String, "value": pl.String},
        )


def _largest(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and column indexes of each row's `count` largest scores, largest first."""
    order = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    return np.repeat(np.arange(len(order)), order.shape[1]), order.ravel()


def _donors(model: Model, like: Rows) -> Rows:
    """The rows that lend their values. They are the same whichever rows are explained."""
    if model.graph:
        return model.graph.rows.sample(DONORS)
    # With no rows stored: average numbers, and categories as often as they were seen.
    vocabulary, shares = model.encoder.vocabulary, (np.arange(DONORS) + 0.5) / DONORS
    blank = Rows(**{n: np.zeros((DONORS, *a.shape[1:]), a.dtype) for n, a in vars(like).items()})
    for slot, counts in enumerate(np.split(vocabulary.counts, vocabulary.starts[1:])[:-1]):
        blank.codes[:, slot] = 1 + np.searchsorted(np.cumsum(counts) / counts.sum(), shares)
    return blank
