"""The terms in a cell of text or tags, or in a sparse vector. Only their digests leave here."""

from typing import NamedTuple

import numpy as np
import polars as pl

from tabgraph.data.digest import digest_rows, digest_text
from tabgraph.data.features import CHARACTERS_READ, UNSPACED, Column
from tabgraph.data.values.lists import SPARSE, tag_texts
from tabgraph.data.values.text import VALUE, apply, as_text, folded_text
from tabgraph.errors import InputError

STEM = 4  # letters
# Without spaces each character is a token, so any mix of scripts needs no dictionary.
_WORD = rf"[\w--{UNSPACED}]+"
_TOKEN = rf"{_WORD}(?:'{_WORD})?|\S"


class Terms(NamedTuple):
    """One entry for each occurrence of a term."""

    rows: np.ndarray
    digests: np.ndarray
    values: np.ndarray | None = None  # None where a term is only present or absent


def terms_of(column: Column, series: pl.Series) -> Terms:
    if column.kind == "tags":
        rows, tags = _flat(apply(VALUE.str.split("|"), tag_texts(series, column.separator)))
        return Terms(rows, digest_text(tags))
    if column.kind == "vector":
        return _entries(series)
    return _words(series)


def _words(series: pl.Series) -> Terms:
    """Tokens, their pairs, the stems of long words, and triples of tokens of one character."""
    texts = folded_text(apply(VALUE.str.head(CHARACTERS_READ), as_text(series)))
    rows, tokens = _flat(apply(VALUE.str.replace_all("’", "'").str.extract_all(_TOKEN), texts))
    words, lengths = digest_text(tokens), tokens.str.len_chars().to_numpy()
    found = [(rows, words)]
    is_long = lengths >= STEM
    found.append((rows[is_long], ~digest_text(tokens.filter(is_long).str.head(STEM))))
    pairs = np.flatnonzero(rows[:-1] == rows[1:])
    triples = np.flatnonzero((rows[:-2] == rows[2:]) & (lengths[:-2] + lengths[1:-1] == 2))
    for starts, size in ((pairs, 2), (triples, 3)):
        runs = words[starts[:, None] + np.arange(size)]
        found.append((rows[starts], digest_rows(runs, np.arange(size, dtype=np.uint64))))
    return Terms(*map(np.concatenate, zip(*found, strict=True)))


def _entries(series: pl.Series) -> Terms:
    if series.count() and series.dtype != SPARSE:
        raise InputError(f"Column {series.name!r} must hold a sparse matrix, as in training.")
    rows, entries = _flat(series.cast(SPARSE))
    index, value = (field.to_numpy() for field in entries.struct.unnest())
    return Terms(rows, index.astype(np.uint64), np.nan_to_num(value, posinf=0, neginf=0))


def _flat(lists: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """The row of each item, and the items."""
    lengths = lists.alias("item").list.len().fill_null(0).to_numpy()
    return np.repeat(np.arange(len(lists)), lengths), lists.alias("item").explode().drop_nulls()
