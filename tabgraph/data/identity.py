"""What a row is known by, apart from its features and before any statistic is fitted."""

import numpy as np
import polars as pl

from tabgraph.config.data import DataSettings
from tabgraph.data.digest import digest_rows, digest_text, number_words
from tabgraph.data.names import fold
from tabgraph.data.schema import Features, Schema, canonical_text
from tabgraph.errors import InputError

FEW_REPEATS = 4
FILLED_SHARE = 0.05


def identify(
    frame: pl.DataFrame, features: Features, schema: Schema, data: DataSettings
) -> dict[str, np.ndarray]:
    """The `group`, `time`, `key` and `digest` of each row, from the columns that the frame has."""
    height, present = frame.height, set(frame.columns)
    group, time = np.zeros(height, np.uint64), np.full(height, np.nan)
    if data.group and data.group in present:
        group = digest_text(canonical_text(frame.get_column(data.group)))
    if data.time and data.time in present:
        time = schema.times(frame)

    shown = next((name for name in (data.key, *schema.carried) if name in present), None)
    keys = canonical_text(frame.get_column(shown)) if shown else pl.repeat("", height, eager=True)
    if data.key and shown == data.key:
        if keys.has_nulls():
            raise InputError(f"Every row needs a key, but column {data.key!r} has gaps.")
        digest = digest_text(keys)
    else:
        digest = _digest_features(features, time, schema)
    key = keys.fill_null("").cast(pl.Binary).to_numpy() if shown else np.zeros(height, "S1")
    return {"group": group, "time": time, "key": key.astype("S"), "digest": digest}


def _digest_features(features: Features, time: np.ndarray, schema: Schema) -> np.ndarray:
    names = digest_text([fold(column.name) for column in schema.columns])
    # A coded column counts once, so that a row keeps its digest if the column is judged anew.
    plain = np.array([not schema.columns[i].coded for i in schema.category_columns], bool)
    return (
        digest_rows(
            np.ascontiguousarray(number_words(features.numbers)), names[schema.number_columns]
        )
        + digest_rows(
            np.ascontiguousarray(features.digests[:, plain]), names[schema.category_columns][plain]
        )
        + digest_rows(number_words(time[:, None]), np.ones(1, np.uint64))
    )


def are_draws(features: Features, counts: np.ndarray) -> bool:
    """Whether rows repeat because the columns allow few others, and are not copies.

    `features` are those of some distinct rows, and `counts` say how often each of all is seen.
    """
    combinations = 0.0  # the logarithm of how many rows the columns could make
    for column in (*number_words(features.numbers).T, *features.digests.T):
        shares = np.unique(column, return_counts=True)[1] / len(column)
        combinations -= float(np.log(shares @ shares))
    return bool(np.log(len(counts) / FILLED_SHARE) > combinations)


def told_apart(digests: np.ndarray) -> np.ndarray:
    """Give each repeat of a row, beyond the first few, a digest of its own.

    A table of few distinct rows, each seen many times, then has each of them in every fold.
    """
    order = np.argsort(digests, kind="stable")
    repeat = (np.arange(len(order)) - np.searchsorted(digests[order], digests[order])).astype(
        np.uint64
    )
    own = digests.copy()
    own[order] += digest_rows((repeat * (repeat >= FEW_REPEATS))[:, None], np.ones(1, np.uint64))
    return own
