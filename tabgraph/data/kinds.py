"""Telling what a column is from its type, its name and its first rows."""

import re
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import polars as pl

from tabgraph.config.data import Kind
from tabgraph.data.features import UNSPACED, Column, Role
from tabgraph.data.values.lists import SEPARATORS, SPARSE, is_list, number_lists, tag_texts
from tabgraph.data.values.spelling import Spelling
from tabgraph.data.values.text import (
    are_booleans,
    as_text,
    case_matters,
    check_lengths,
    folded_text,
    na_is_code,
    without_final_zeros,
)
from tabgraph.errors import InputError

SAMPLE_ROWS = 10_000
FEWEST_IDS = 20
FEWEST_CODES = 32
FEWEST_PHRASES = 100
LONGEST_TAG = 30  # characters, on average
_ID_NAME = re.compile(r"(?i:(^|[\W_])(u?uid|id))$|[a-z]I[dD]$|(?i:^id[\W_])|^Unnamed: 0$")
_INDEX_NAME = re.compile(
    r"(?i)column_1|#|index|(row|serial|s|sr|sl)?[\W_]*(no|nr|num|number|names?)?\.?"
)
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_NUMBER_LIST = r"^\s*\[(?:[-+.,\d\seE]|(?i:nan|null|none))*\]\s*$"
_ARRAY_NAME = re.compile(r"x\d*", re.IGNORECASE)
_SPELT_KINDS: dict[str, Kind] = {
    "integer": "number",
    "number": "number",
    "boolean": "boolean",
    "date": "date",
    "datetime": "datetime",
    "time": "time",
    "duration": "number",
}
_SPELLINGS = {kind: Spelling.model_validate({"type": kind}) for kind in _SPELT_KINDS}


def infer_columns(
    table: pl.LazyFrame,
    spellings: Mapping[str, Spelling],
    kinds: Mapping[str, Kind],
    roles: Mapping[str, Role],
    target: str | None = None,
) -> list[Column]:
    """Describe every column. `kinds` and `roles` are the user's choices."""
    sample = table.head(SAMPLE_ROWS).collect()
    check_lengths(sample)
    columns: list[Column] = []
    for series in sample.get_columns():
        name = series.name
        column = _by_type(series, spellings.get(name))
        if column.kind == "number" and series.dtype == pl.String:
            series = column.spelling.read(series)
        if name in roles:
            column = _with_role(column, roles[name])
        elif name in kinds:
            column = _with_kind(column, kinds[name])
        elif _PANDAS_INDEX.fullmatch(name):
            column = Column(name=name, kind="ignored", reason="it is the index of a pandas frame")
        elif is_list(series.dtype) or series.dtype == SPARSE:
            column = _by_lists(column, series)
        elif column.kind == "category":
            column = _by_words(column, series)
        elif column.kind == "number" and (not columns or _ID_NAME.search(name)):
            column = _by_integers(column, series)
        if column.reason and column.kind == "id" and target:
            column = _unless_telling(column, series, sample[target])
        if column.kind == "number" and series.dtype.is_numeric() and name not in {*kinds, *roles}:
            column = column.model_copy(update={"coded": _are_codes(series)})
        if column.kind == "category":
            column = _with_levels(column, series)
        elif column.kind == "text":
            unspaced = _is_unspaced(as_text(series).alias("text").drop_nulls())
            column = column.model_copy(update={"unspaced": unspaced})
        elif column.kind == "tags" and not series.dtype.is_nested():
            column = column.model_copy(update={"separator": _separator(as_text(series))})
        elif column.kind == "vector" and series.dtype != SPARSE:
            sizes = _sizes(series)
            column = column.model_copy(update={"size": sizes.mode().max() or 1})
        columns.append(column)
    if len(sample) == SAMPLE_ROWS:
        columns = _confirmed(table, columns, {*kinds, *roles})
    return columns


def _by_type(series: pl.Series, spelling: Spelling | None) -> Column:
    name, dtype = series.name, series.dtype
    if dtype == pl.Null or (spelling and spelling.type == "empty"):
        return Column(name=name, kind="ignored", reason="it has no values")
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        return Column(name=name, kind="ignored", reason=f"it holds {dtype.base_type()} values")
    if spelling:
        return Column(
            name=name, kind=_SPELT_KINDS.get(spelling.type, "category"), spelling=spelling
        )
    number = dtype.is_numeric() or dtype == pl.Duration
    kind = _SPELT_KINDS.get("number" if number else dtype.base_type().__name__.lower())
    if isinstance(dtype, pl.Datetime):
        spelling = Spelling(type="datetime", zoned=dtype.time_zone is not None)
        return Column(name=name, kind="datetime", spelling=spelling)
    if kind:
        return Column(name=name, kind=kind, spelling=_SPELLINGS[kind])
    return Column(name=name, kind="category", spelling=Spelling(type="text"))


def _with_role(column: Column, role: Role) -> Column:
    if role == "exposure":  # A prediction reads it, as it does a feature.
        return _with_kind(column, "number").model_copy(update={"role": role})
    dated = role == "time" and column.kind in ("date", "datetime")
    kind = "id" if role == "key" else column.kind if dated else "ignored"
    return column.model_copy(update={"kind": kind, "role": role})


def _with_kind(column: Column, kind: Kind) -> Column:
    spelling = column.spelling
    read_as = {_SPELT_KINDS.get(spelling.type), kind}
    words_of_truth = kind == "boolean" and spelling.is_words
    if len(read_as) > 1 and read_as != {"date", "datetime"} and not words_of_truth:
        words = Spelling(type="verbatim" if kind == "code" else "text", missing=spelling.missing)
        spelling = _SPELLINGS.get(kind, words)
    return Column(name=column.name, kind=kind, spelling=spelling)


def _by_integers(column: Column, series: pl.Series) -> Column:
    """Whole numbers are an id when named as one, or when the first column counts the rows."""
    values = series.alias("value").drop_nulls().drop_nans()
    if not values.dtype.is_numeric() or values.is_empty() or (values % 1 != 0).any():
        return column
    distinct = values.n_unique()
    if _ID_NAME.search(column.name):
        return _as_id(column) if distinct >= 0.95 * len(values) else _with_kind(column, "category")
    counts_rows = distinct == len(series) >= FEWEST_IDS and not _ARRAY_NAME.fullmatch(column.name)
    low, high = values.sort()[0], values.sort()[-1]
    if counts_rows and values.dtype.is_integer() and low in (0, 1) and high - low + 1 == distinct:
        return _as_id(column)
    return column


def _by_lists(column: Column, series: pl.Series) -> Column:
    """Numbers in lists of one length are vectors. Words and other whole numbers are tags."""
    if series.dtype == SPARSE:
        return _with_kind(column, "vector")
    if is_list(series.dtype) and not series.alias("item").explode().dtype.is_numeric():
        return _with_kind(column, "tags")
    if _sizes(series).n_unique() == 1:
        return _with_kind(column, "vector")
    if (number_lists(series).alias("item").explode() % 1 == 0).all():
        return _with_kind(column, "tags")
    return Column(name=column.name, kind="ignored", reason="its lists of numbers differ in length")


def _sizes(series: pl.Series) -> pl.Series:
    return number_lists(series).alias("size").list.len().drop_nulls()


def _separator(texts: pl.Series) -> str:
    """That which most cells have, where one within a tag, such as a comma, counts for less."""
    shares = [texts.alias("text").str.contains(mark, literal=True).sum() for mark in SEPARATORS]
    return SEPARATORS[int(np.argmax(np.array(shares) * [9, 3, 1]))]


def _are_tags(distinct: pl.Series) -> bool:
    """Whether cells are made of short pieces that recur in other cells, as clauses do not."""
    lists = tag_texts(distinct, _separator(distinct)).drop_nulls().str.split("|")
    tags = lists.explode()
    return bool(
        (lists.list.len() > 1).sum() > 0.2 * len(distinct)
        and tags.n_unique() < 0.4 * len(tags)
        and tags.unique().str.len_chars().to_numpy().mean() < LONGEST_TAG
        and tags.unique().str.count_matches(" ").to_numpy().mean() < 2
    )


def _by_words(column: Column, series: pl.Series) -> Column:
    texts = as_text(series).alias("text").drop_nulls()
    spellings = texts.unique()
    folded = folded_text(spellings).drop_nulls().unique()
    if len(folded) <= 12 and are_booleans(folded):
        return _with_kind(column, "boolean")
    if len(folded) >= FEWEST_IDS:
        if folded.str.contains(_NUMBER_LIST).all():
            with suppress(InputError):  # Dates in brackets are no numbers.
                return _by_lists(column, series)
        if not _ID_NAME.search(column.name) and _are_tags(folded):
            return _with_kind(column, "tags")
    if len(folded) >= FEWEST_IDS or (len(folded) > 2 and _ID_NAME.search(column.name)):
        spaces, lengths = (
            folded.str.count_matches(" ").to_numpy(),
            folded.str.len_chars().to_numpy(),
        )
        share = len(spellings) / len(texts)
        if (lengths.max() > 200 or _is_unspaced(folded)) and share > 0.5:
            return _with_kind(column, "text")
        if share >= 0.95 and (spaces.mean() < 0.5 or _ID_NAME.search(column.name)):
            return _as_id(column)
        if share > 0.5 and spaces.mean() >= 1:
            return _with_kind(column, "text")
        if len(folded) >= FEWEST_PHRASES and (spaces.mean() >= 1 or _is_unspaced(folded)):
            return column.model_copy(update={"wordy": True})
    if case_matters(spellings):
        return _with_kind(column, "code")
    if len(folded) and folded.str.contains("^[0-9]+$").all():
        widths = folded.str.len_bytes().unique()
        if len(widths) == 1:
            return column.model_copy(update={"digits": widths.item()})
    return column


def _is_unspaced(texts: pl.Series) -> bool:
    """Whether texts are longer than names, in a script that puts no spaces between words."""
    return texts.str.count_matches(UNSPACED).sum() >= 6 * len(texts) > 0


def _with_levels(column: Column, series: pl.Series) -> Column:
    """Note which spellings of a category are one: 0.10 and 0.1 are, and NA and a gap may not be."""
    levels = as_text(series).alias("level").drop_nulls().unique()
    folded = folded_text(levels).drop_nulls().unique()
    numbers = folded.str.contains(r"^-?[0-9]+(\.[0-9]+)?$").all() and not column.digits
    found = {
        "keeps_na": column.spelling.na_is_code
        or (series.dtype != pl.String and na_is_code(levels)),
        "numeric_levels": numbers and without_final_zeros(folded).n_unique() == len(folded) > 0,
    }
    return column.model_copy(update=found)


def _unless_telling(column: Column, series: pl.Series, target: pl.Series) -> Column:
    """Make a feature of a counter or of distinct words, if they go with the target.

    Not if the name says id, or if the table is sorted by its target: that would be a leak.
    """
    named = _ID_NAME.search(column.name) or _INDEX_NAME.fullmatch(column.name)
    if named or target.dtype.is_nested() or target.dtype == pl.Object:
        return column
    target, known = target.alias("y"), target.is_not_null()
    y = target.filter(known)
    if len(y) < FEWEST_IDS or _is_sorted(y):
        return column
    feature = _with_kind(column, "number" if column.spelling.dtype.is_numeric() else "text")
    x = np.nan_to_num(feature.numbers(series.alias("x").filter(known)))
    # A trend or a bend in a counter; the words of a text, and not its length.
    x = np.array([x, np.abs(x - x.mean())]) if feature.kind == "number" else x[2:]
    outcomes = (
        [y.rank()] if y.dtype.is_numeric() else [y == v for v in y.value_counts(sort=True)["y"][:5]]
    )
    with np.errstate(all="ignore"):
        correlations = np.corrcoef(x, np.array(outcomes, float))[: len(x), len(x) :]
    return feature if (np.abs(correlations) * np.sqrt(len(y)) > 4.5).any() else column


def _are_codes(values: pl.Series) -> bool:
    """Whether long whole numbers repeat very unevenly, as postcodes do and measures do not."""
    distinct, counts = np.unique(
        values.alias("value").cast(pl.Float64).drop_nans().drop_nulls(), return_counts=True
    )
    if not FEWEST_CODES <= len(distinct) <= counts.sum() / 2 or (distinct % 1).any():
        return False
    unevenness = np.diff(counts) ** 2 / (counts[1:] + counts[:-1])  # each about 1 by chance
    is_plain = (distinct < 1_000) | (distinct % 10 == 0)
    return bool(unevenness.mean() > 1.5 and np.average(is_plain, weights=counts) < 0.3)


def _is_sorted(y: pl.Series) -> bool:
    if y.dtype.is_numeric() and (y.is_sorted() or y.is_sorted(descending=True)):
        return True
    return y.rle_id().n_unique() == y.n_unique() < len(y) / 2


def _as_id(column: Column) -> Column:
    return column.model_copy(update={"kind": "id", "reason": "it names rows"})


def _confirmed(table: pl.LazyFrame, columns: list[Column], chosen: set[str]) -> list[Column]:
    """Check guesses on all rows: later ones may repeat an "id", or add a third word to two."""
    types = table.collect_schema()
    doubts = {}
    for i, column in enumerate(columns):
        if column.name in chosen:
            continue
        if column.kind == "id":
            doubts[str(i)] = pl.nth(i).approx_n_unique() < 0.9 * pl.nth(i).count()
        elif column.kind == "boolean" and types[column.name] != pl.Boolean:
            doubts[str(i)] = pl.nth(i).unique().implode()
    if not doubts:
        return columns
    for answer in table.select(**doubts).collect().get_columns():
        i, found = int(answer.name), answer.item()
        column = columns[i]
        if found if column.kind == "id" else not are_booleans(folded_text(found).drop_nulls()):
            plain = types[column.name].is_numeric() and not _ID_NAME.search(column.name)
            columns[i] = _with_kind(column, "number" if plain else "category")
    return columns
