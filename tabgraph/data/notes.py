"""What a user should know about how their columns are used."""

from collections import defaultdict

import numpy as np
import polars as pl

from tabgraph.data.names import listed
from tabgraph.data.schema import Features, Schema
from tabgraph.data.target import Target, likely_missing_code

SAMPLE_ROWS = 4_000
SAMPLE_CELLS = 2_000_000


def table_notes(sample: pl.DataFrame, schema: Schema, target: Target) -> list[str]:
    """Lines for the log, from any rows that include the target."""
    notes = list(target.notes)
    if schema.target and schema.target.spelling.padded:
        notes.append(f"In {target.name!r}, labels that differ only in stray spaces are merged.")
    left_out = defaultdict(list)
    for column in schema.columns:
        if column.reason:
            left_out[column.reason].append(column.name)
    notes += [f"Left out, as {reason}: {listed(names)}." for reason, names in left_out.items()]
    sample = _thinned(sample)
    features = schema.features(sample)
    if not schema.missing_codes:
        notes += _code_notes(features, schema)
    if leaks := _leaks(features, target.encode(sample[target.name]), schema, target):
        notes.append(
            f"The target can be read off {listed(leaks)}. "
            "List in data.ignore any column that is not known at the time of a prediction."
        )
    return notes


def leaking_columns(frame: pl.DataFrame, schema: Schema, target: Target) -> list[str]:
    """The columns that give the target away, alone or as the terms of a sum."""
    sample = _thinned(frame)
    return _leaks(schema.features(sample), target.encode(sample[target.name]), schema, target)


def _thinned(frame: pl.DataFrame) -> pl.DataFrame:
    """Shuffled too, or tied values of a table sorted by its target would seem to predict it."""
    rows = min(len(frame), SAMPLE_ROWS, max(100, SAMPLE_CELLS // frame.width))
    return frame[np.random.default_rng(0).choice(len(frame), rows, replace=False)]


def _code_notes(features: Features, schema: Schema) -> list[str]:
    coded = defaultdict(list)
    for values, i in zip(features.numbers.T, schema.number_columns, strict=True):
        if schema.columns[i].kind == "number" and (code := likely_missing_code(values)):
            coded[code].append(schema.columns[i].name)
    return [
        f"{code} looks like a code for missing in {listed(names)}; it is read as a number "
        "unless listed in data.missing_codes."
        for code, names in coded.items()
    ]


def _leaks(features: Features, y: np.ndarray, schema: Schema, target: Target) -> list[str]:
    known = np.isfinite(y)
    if known.sum() < 50:
        return []
    ranks = features.categories.select(pl.all().rank("dense")).to_numpy().reshape(len(y), -1)
    x, y = np.hstack([features.numbers, ranks])[known], y[known]
    leaks = _predicts_alone(x, y, target.task == "classification")
    if target.task == "regression":
        width = features.numbers.shape[1]
        leaks[:width] |= _terms_of_sum(x[:, :width], y)
    sources = np.array(schema.number_columns + schema.category_columns)
    return [schema.columns[i].name for i in np.unique(sources[leaks])]


def _predicts_alone(x: np.ndarray, y: np.ndarray, classes: bool) -> np.ndarray:
    """Sorted by such a column, neighbouring rows differ far less than rows taken by chance."""
    _, level, counts = np.unique(y, return_inverse=True, return_counts=True)
    if classes:
        changes = (np.diff(level[x.argsort(0, kind="stable")], axis=0) != 0).sum(0)
        chance = len(y) - (counts**2).sum() / len(y)
        return (changes - (len(counts) - 1) <= 0.02 * chance) & (chance >= 20 + len(counts))
    rank = (np.cumsum(counts) - counts / 2)[level]
    steps = (np.diff(rank[x.argsort(0, kind="stable")], axis=0) ** 2).mean(0)
    return steps < 0.005 * 2 * rank.var()


def _terms_of_sum(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    if not 0 < x.shape[1] <= min(200, len(y) / 5) or not y.std():
        return np.zeros(x.shape[1], bool)
    x = np.nan_to_num(x).clip(-1e100, 1e100)
    x, y = (x - x.mean(0)) / np.maximum(x.std(0), 1e-12), (y - y.mean()) / y.std()
    weights = np.linalg.lstsq(x, y, rcond=1e-8)[0]
    return (np.abs(weights) > 0.01) & (np.std(x @ weights - y) < 1e-3)
