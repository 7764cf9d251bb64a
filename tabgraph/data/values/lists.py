"""Cells that hold several values, tags or the numbers of a vector, as lists or as text."""

import numpy as np
import polars as pl

from tabgraph.data.values.text import VALUE, CellError, apply, as_text, folded_text
from tabgraph.errors import InputError

SEPARATORS = ("|", ";", ",")
SPARSE = pl.List(pl.Struct({"index": pl.Int64, "value": pl.Float32}))
"""A sparse vector: its entries that are not zero."""

_ITEM = pl.element()


def is_list(dtype: pl.DataType) -> bool:
    """Whether the cells are flat lists of numbers or words."""
    if not isinstance(dtype, pl.List | pl.Array):
        return False
    words = dtype.inner in (pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Null)
    return words or dtype.inner.is_numeric()


def spelt_out(series: pl.Series) -> pl.Series:
    """Nested cells as JSON text, and any others as they are."""
    if not series.dtype.is_nested():
        return series
    text = pl.struct(VALUE.alias("")).struct.json_encode().str.slice(len('{"":')).str.head(-1)
    return apply(pl.when(VALUE.is_not_null()).then(text), series)


def tag_texts(series: pl.Series, separator: str) -> pl.Series:
    """One spelling for each set of tags: folded, sorted, and joined by `|`. Null for no tag."""
    if is_list(series.dtype):
        lists = series.cast(pl.List(pl.String))
        texts = apply(VALUE.list.join("|"), lists)
    else:
        listed = VALUE.str.replace_all(r"""^\s*\[\s*['"]?|['"]?\s*\]\s*$""", "")
        listed = listed.str.replace_all(r"""['"]\s+['"]|['"]?\s*,\s*['"]?""", "|")
        split = VALUE.str.replace_all(separator, "|", literal=True)
        is_listed = VALUE.str.contains(r"(?s)^\s*\[.*\]\s*$")
        texts = apply(pl.when(is_listed).then(listed).otherwise(split), _texts(series, "tags"))
    tag = _ITEM.str.strip_chars().str.replace(r"^(-?\d+)\.0$", "$1")
    tags = VALUE.str.split("|").list.eval(tag.filter(tag != "")).list.unique().list.sort()
    return apply(tags.list.join("|").replace("", None), folded_text(texts))


def number_lists(series: pl.Series) -> pl.Series:
    """Lists of floats, also from text such as [0.5, 2]. An empty list is missing."""
    lists = series
    if not is_list(series.dtype):
        texts = _texts(series, "lists of numbers")
        given = pl.when(pl.lit(folded_text(texts)).is_not_null())
        lists = apply(given.then(VALUE.str.extract_all(r"[^\[\](),;\s]+")), texts)
        lists = apply(VALUE.list.eval(_ITEM.replace(["null", "None"], None)), lists)
    try:
        lists = lists.cast(pl.List(pl.Float64)).cast(pl.List(pl.Float32))
    except pl.exceptions.InvalidOperationError:
        raise InputError(f"Column {series.name!r} must hold lists of numbers.") from None
    return apply(pl.when(VALUE.list.len() > 0).then(VALUE), lists)


def vectors(series: pl.Series, size: int) -> np.ndarray:
    """(rows, size) float32, with NaN for a missing cell and for a number that is not finite."""
    lists = number_lists(series).alias("vector")
    if (wrong := lists.list.len() != size).any():
        row = wrong.arg_true()[0]
        problem = f"which has {len(lists[row]):,} numbers where other rows have {size:,}"
        raise CellError(series.name, str(spelt_out(series[row : row + 1]).item()), problem)
    values = np.full((len(lists), size), np.nan, np.float32)
    if lists.count():
        flat = lists.drop_nulls().explode().to_numpy()
        values[lists.is_not_null().to_numpy()] = flat.reshape(-1, size)
    return np.where(np.isfinite(values), values, np.nan)


def _texts(series: pl.Series, wanted: str) -> pl.Series:
    if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Object):
        raise InputError(f"Column {series.name!r} must hold {wanted}, not {series.dtype}.")
    return as_text(series)
