"""The numbers and categories that each kind of column gives, row by row."""

import re
from collections.abc import Sequence
from typing import Literal, Self
from unicodedata import normalize

import numpy as np
import polars as pl

from tabgraph.config.data import Kind
from tabgraph.config.section import Section
from tabgraph.data.digest import digest_rows, digest_text, number_words
from tabgraph.data.values.lists import spelt_out, tag_texts, vectors
from tabgraph.data.values.spelling import Spelling
from tabgraph.data.values.text import (
    TRUTH,
    VALUE,
    CellError,
    apply,
    as_text,
    canonical_text,
    folded_text,
    without_final_zeros,
)
from tabgraph.errors import InputError

Role = Literal["feature", "key", "group", "time", "weight", "exposure"]
WORD_BUCKETS = 16
CHARACTER_BUCKETS = 64
CHARACTERS_READ = 5_000
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_DAY = 86_400
_WIDTHS = {
    "number": 1,
    "boolean": 1,
    "date": 5,
    "datetime": 8,
    "time": 3,
    "text": 2 + WORD_BUCKETS,
    "vector": 1,
}


class Column(Section):
    name: str
    kind: Kind
    role: Role = "feature"
    spelling: Spelling = Spelling(type="verbatim")
    digits: int = 0  # of a code with leading zeros, which a number that stands for it has lost
    reason: str = ""  # why the column is left out
    optional: bool = False  # whether a table to predict may lack it
    keeps_na: bool = False  # whether NA is one of its categories
    numeric_levels: bool = False  # whether its categories are numbers, so that 0.10 is 0.1
    unspaced: bool = False  # whether its text has no spaces between words, as in Chinese
    coded: bool = False  # whether its numbers are categories too, as postcodes are
    wordy: bool = False  # whether its categories are text too, as job titles are
    separator: str = "|"  # between its tags, where they come as text
    size: int = 0  # of its vectors; 0 for sparse ones

    @property
    def width(self) -> int:
        """How many numbers it gives. The time that splits the rows gives no trend."""
        if self.kind == "text" and self.unspaced:
            return 2 + CHARACTER_BUCKETS
        return _WIDTHS.get(self.kind, 0) - (
            self.role == "time" and self.kind in ("date", "datetime")
        )

    @property
    def is_category(self) -> bool:
        return self.kind in ("category", "code", "tags")

    @property
    def has_words(self) -> bool:
        return self.kind == "text" or self.wordy

    @property
    def is_embedded(self) -> bool:
        """Whether its cells hold many values, which an `Embedding` turns into a few numbers."""
        return self.has_words or self.kind in ("tags", "vector")

    @property
    def hashes(self) -> int:
        """How many of its last numbers tell rows apart. Only format 1 learned from them."""
        return {"text": self.width - 2, "vector": 1}.get(self.kind, 0)

    @property
    def has_levels(self) -> bool:
        return self.is_category or self.coded

    @property
    def is_id(self) -> bool:
        return self.kind == "id" or self.role == "group"

    def with_missing(self, words: tuple[str, ...]) -> Self:
        """A copy in which these values are missing too, whether they come as text or not."""
        return self.model_copy(
            update={"spelling": self.spelling.model_copy(update={"missing": words})}
        )

    def numbers(self, series: pl.Series) -> np.ndarray:
        """An array of shape (width, rows), or (rows,) for a single number."""
        if self.kind == "number":
            return self.values(series)
        if self.kind == "boolean":
            return _truths(series)
        if self.kind == "text":
            return _word_features(series, self.unspaced)
        if self.kind == "vector":
            return _vector_hashes(series, self.size)
        seconds = self.values(series)
        if self.kind == "time":
            return np.array(_clock_features(seconds))
        clock = _clock_features(seconds) if self.kind == "datetime" else []
        trend = [] if self.role == "time" else [seconds / _DAY]
        if self.kind == "date":
            trend = [np.floor(days) for days in trend]
        return np.array([*trend, *_calendar_features(seconds), *clock])

    def values(self, series: pl.Series) -> np.ndarray:
        """The column as floats: numbers as they are, dates and times in seconds."""
        dtype = series.dtype
        dated = self.kind in ("date", "datetime", "time")
        if dtype.is_numeric() and not dated:
            values = series.cast(pl.Float64).to_numpy()
            if not self.spelling.missing:
                return values
            codes = pl.Series(self.spelling.missing).cast(pl.Float64, strict=False).to_numpy()
            return np.where(np.isin(values, codes), np.nan, values)
        if not (dtype.is_temporal() or dtype == pl.Boolean):
            series = self.spelling.widened().read(_texts(series))
        if series.dtype.is_temporal() != dated and series.dtype != pl.Duration:
            raise InputError(f"Column {self.name!r} must hold {self.kind}s, not {dtype}.")
        return as_floats(series)


def as_floats(series: pl.Series) -> np.ndarray:
    if series.dtype == pl.Time:
        return series.to_physical().to_numpy() / 1e9
    if series.dtype.is_temporal():
        unit = (
            VALUE.dt.total_microseconds() if series.dtype == pl.Duration else VALUE.dt.epoch("us")
        )
        return apply(unit, series).to_numpy() / 1e6
    return series.cast(pl.Float64).to_numpy()


def category_texts(columns: Sequence[Column], given: Sequence[pl.Series]) -> pl.DataFrame:
    """Each column in its canonical spelling."""
    texts = [
        tag_texts(series, column.separator) if column.kind == "tags" else _texts(series)
        for column, series in zip(columns, given, strict=True)
    ]
    folding = [i for i, column in enumerate(columns) if column.kind == "category"]
    if folding and len(texts[0]) < 1_000:
        # One query for all: with few rows, starting it is the whole cost.
        rows, stacked = len(texts[0]), texts[folding[0]].clear()
        for i in folding:
            stacked.append(texts[i])
        stacked = folded_text(stacked.rechunk())
        for place, i in enumerate(folding):
            texts[i] = stacked.slice(place * rows, rows)
    else:
        for i in folding:
            texts[i] = folded_text(texts[i])
    for i, column in enumerate(columns):
        if column.kind == "code" or column.coded:
            texts[i] = canonical_text(texts[i])
        if column.keeps_na and "NA" not in column.spelling.missing:
            is_na = VALUE.str.strip_chars() == "NA"
            texts[i] = apply(
                pl.when(is_na).then(pl.lit("na")).otherwise(texts[i]), _texts(given[i])
            )
        if column.numeric_levels:
            texts[i] = without_final_zeros(texts[i])
        if column.digits:
            padded = pl.when(VALUE.str.contains("^[0-9]+$")).then(VALUE.str.zfill(column.digits))
            texts[i] = apply(padded.otherwise(VALUE), texts[i])
        if words := column.spelling.missing:
            absent = folded_text(pl.Series(words)).drop_nulls().to_list()
            texts[i] = apply(pl.when(~VALUE.is_in([*words, *absent])).then(VALUE), texts[i])
    return pl.DataFrame([text.alias(c.name) for text, c in zip(texts, columns, strict=True)])


def check_exact(series: pl.Series, is_id: bool = True) -> None:
    """Refuse ids or categories whose last digits were lost to a float or a spreadsheet."""
    if series.dtype in (pl.Float32, pl.Float64):
        limit = 2.0 ** (24 if series.dtype == pl.Float32 else 53)
        rounded = VALUE.is_finite() & (VALUE.abs() >= limit)
    elif is_id and series.dtype == pl.String:
        rounded = VALUE.str.contains(r"^[0-9]([.,][0-9]+)?[eE]\+[1-9][0-9]$")
    else:
        return
    if len(lost := apply(VALUE.filter(rounded), series)):
        problem = "an id that has lost its last digits. Save or load the column as text or integers"
        raise CellError(series.name, str(lost[0]), problem)


def _texts(series: pl.Series) -> pl.Series:
    try:
        return as_text(series)
    except pl.exceptions.PolarsError:
        raise InputError(f"Column {series.name!r} cannot hold {series.dtype}.") from None


def _truths(series: pl.Series) -> np.ndarray:
    """Like a category never seen before, a word that is neither true nor false is missing."""
    if series.dtype == pl.Boolean:
        return as_floats(series)
    texts = _texts(series)
    if len(texts) < 100:
        words = (re.sub(r"^(\d)\.0$", r"\1", (text or "").strip()) for text in texts.to_list())
        return np.array([TRUTH.get(normalize("NFKC", word).lower(), np.nan) for word in words])
    truths = VALUE.replace_strict(TRUTH, default=None, return_dtype=pl.Float64)
    return apply(truths, folded_text(texts)).to_numpy()


def _calendar_features(seconds: np.ndarray) -> list[np.ndarray]:
    days = np.floor(seconds / _DAY)
    dates = np.nan_to_num(days).astype("datetime64[D]")
    day_of_month = (dates - dates.astype("datetime64[M]")).astype(float) + 0 * days
    return [*_on_circle(days / 365.2425), (days + 3) % 7, day_of_month]


def _clock_features(seconds: np.ndarray) -> list[np.ndarray]:
    share = seconds % _DAY / _DAY
    return [share * 24, *_on_circle(share)]


def _on_circle(turns: np.ndarray) -> list[np.ndarray]:
    """So that December lies beside January, and 23:59 beside midnight."""
    angle = 2 * np.pi * (turns % 1)
    return [np.sin(angle).round(9), np.cos(angle).round(9)]


def _vector_hashes(series: pl.Series, size: int) -> np.ndarray:
    """One number that stands for each vector, and NaN for a missing one."""
    if size:
        words = number_words(vectors(series, size).astype(float))
        digests = digest_rows(words, np.arange(size, dtype=np.uint64))
    else:
        digests = digest_text(spelt_out(series))
    return np.where(digests, digests >> np.uint64(12), np.nan)


def _word_features(series: pl.Series, unspaced: bool) -> np.ndarray:
    """Length, word count, and a signed hash of the words: a random projection of their counts."""
    from sklearn.feature_extraction.text import HashingVectorizer

    texts = folded_text(apply(VALUE.str.head(CHARACTERS_READ), _texts(series))).alias("text")
    analyzer, buckets = ("char", CHARACTER_BUCKETS) if unspaced else ("word", WORD_BUCKETS)
    features = np.empty((2 + buckets, len(texts)))
    features[0] = np.log1p(texts.str.len_chars().to_numpy().astype(float))
    features[1] = np.log1p(texts.str.count_matches(r"\S+").to_numpy().astype(float))
    if len(texts):
        words = HashingVectorizer(n_features=buckets, lowercase=False, analyzer=analyzer)
        features[2:] = words.transform(texts.fill_null("").to_list()).toarray().T
    return features
