"""Stopping a batch in which a column that matters has become nearly all unknown or missing."""

from dataclasses import replace

import numpy as np
import polars as pl

from tabgraph.data.names import listed
from tabgraph.data.rows import Rows
from tabgraph.data.schema import Features
from tabgraph.errors import InputError
from tabgraph.model.model import Model

FEWEST_ROWS = 200
SAMPLED_ROWS = 1_000
NEARLY_ALL = 0.9
LEAST_RISE = 0.3
LEAST_SHARE_OF_VARIANCE = 0.05


def sampled_positions(height: int) -> np.ndarray:
    """The rows of a batch that are enough to check it by, in order."""
    return np.sort(np.random.default_rng(0).choice(height, min(height, SAMPLED_ROWS), False))


def check_inputs(model: Model, sample: pl.DataFrame, *, accept_with: str) -> None:
    """Refuse a batch, by a sample of its rows. `accept_with` is how the caller can overrule it."""
    if len(sample) < FEWEST_ROWS:
        return
    schema, sample = model.schema, model.schema.matched(sample)
    rates = _blank_rates(model, schema.features(sample))
    changed = {
        position: rate
        for position, rate in rates.items()
        if rate >= max(NEARLY_ALL, _usual_rate(model, position) + LEAST_RISE)
        and not (
            schema.columns[position].optional
            and sample.schema[schema.columns[position].name] == pl.Null
        )
    }
    if changed and _matter(model, model.encoder.encode_features(sample), list(changed)):
        names, first = [schema.columns[position].name for position in changed], next(iter(changed))
        value = sample[names[0]].alias("").drop_nulls().first()
        raise InputError(
            f"Column {listed(names)} is unknown or missing in {changed[first]:.0%} of these rows"
            f"{'' if value is None else f', as in {value!r:.40}'}, against "
            f"{_usual_rate(model, first):.0%} in training, and predictions depend on it. "
            f"Correct it, or accept it with {accept_with}."
        )


def _blank_rates(model: Model, features: Features) -> dict[int, float]:
    """For each column in use, by its position: the share of rows that tell the model nothing."""
    schema, vocabulary = model.schema, model.encoder.vocabulary
    missing = np.isnan(features.numbers).mean(0)
    # A column's first number is missing whenever its cell is.
    rates = dict(zip(schema.number_columns[::-1], missing[::-1], strict=True))
    blank = (vocabulary(features.digests) == 0) | (features.digests[:, vocabulary.source] == 0)
    rates |= zip(model.encoder.code_columns, blank.mean(0), strict=True)
    return {used: rates[used] for used in model.encoder.used_columns.tolist() if used in rates}


def _usual_rate(model: Model, position: int) -> float:
    """That share among rows that the model did not learn from, estimated from what it keeps."""
    encoder, vocabulary = model.encoder, model.encoder.vocabulary
    if not model.schema.columns[position].has_levels:
        flags = encoder.scaler.is_flag & (
            encoder.number_columns[: len(encoder.scaler.mean)] == position
        )
        return float(encoder.scaler.mean[flags].max(initial=0))
    output = encoder.code_columns.tolist().index(position)
    own = slice(*vocabulary.starts[output : output + 2])
    counts, totals = (
        vocabulary.counts[own],
        np.add.reduceat(vocabulary.counts, vocabulary.starts[:-1]),
    )
    # Left out in turn, a row would find no value that so few others have.
    rate = 1 - counts[(vocabulary.digests[own] != 0) & (counts > 2)].sum() / totals.max()
    if model.graph and (encoder.data.group or encoder.data.time):
        # New groups or periods bring new values: take the rate of the last from the others.
        rows = model.graph.rows.sample(20 * SAMPLED_ROWS)
        order = rows.time if encoder.data.time else rows.group
        is_last, codes = order >= np.quantile(order, 0.9, method="lower"), rows.codes[:, output]
        rate = max(rate, 1 - np.isin(codes[is_last], codes[~is_last & (codes > 0)]).mean())
    return float(rate)


def _matter(model: Model, rows: Rows, positions: list[int]) -> bool:
    """Whether predictions vary much as these columns are given random values like training's."""
    encoder, random = model.encoder, np.random.default_rng(0)
    scaler, vocabulary = encoder.scaler, encoder.vocabulary
    varied = np.flatnonzero(np.isin(encoder.number_columns[: len(scaler.gain)], positions))

    def predictions() -> np.ndarray:
        numbers, codes = rows.numbers.copy(), rows.codes.copy()
        values = random.normal(size=(len(rows), len(scaler.gain))) * scaler.gain
        present = -scaler.mean / scaler.deviation
        numbers[:, varied] = np.where(scaler.is_flag, present, values)[:, varied]
        embedded = np.arange(encoder.component_slots.start, encoder.score_slots.stop)
        for slot in embedded[np.isin(encoder.number_columns[embedded], positions)]:
            stored = model.graph.rows.numbers[:, slot] if model.graph else random.normal(size=100)
            numbers[:, slot] = random.choice(stored, len(rows))
        for output in np.flatnonzero(np.isin(encoder.code_columns, positions)):
            counts = vocabulary.counts[slice(*vocabulary.starts[output : output + 2])]
            codes[:, output] = 1 + random.choice(len(counts), len(rows), p=counts / counts.sum())
        return model.task.predictions(model.outputs(replace(rows, numbers=numbers, codes=codes)))

    one, other = predictions(), predictions()
    return ((one - other) ** 2).mean(0).sum() / 2 > LEAST_SHARE_OF_VARIANCE * one.var(0).sum()
