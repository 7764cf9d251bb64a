"""How one column's values are written, and reading text by that."""

import math
from collections.abc import Mapping
from typing import Literal

import polars as pl

from tabgraph.config.section import Section
from tabgraph.data.values.moments import parse_clocks, parse_iso, parse_moments
from tabgraph.data.values.numbers import parse_numbers
from tabgraph.data.values.text import MISSING, NO_VALUE, TRUTH, VALUE, apply, folded_text
from tabgraph.errors import InputError

Type = Literal[
    "verbatim", "text", "empty", "integer", "number", "boolean", "date", "datetime", "time"
]
DTYPES: dict[Type, pl.DataType] = {
    "integer": pl.Int64(),
    "number": pl.Float64(),
    "boolean": pl.Boolean(),
    "date": pl.Date(),
    "datetime": pl.Datetime("us"),
    "time": pl.Time(),
}
LONGEST_CELL = 1_000_000


class CellError(InputError):
    """A value that cannot be read. Whoever knows the file can add its line."""

    def __init__(self, column: str, value: str, problem: str) -> None:
        super().__init__(column, value, problem)
        self.column, self.value, self.problem = column, value, problem

    def __str__(self) -> str:
        shown = self.value if len(self.value) <= 40 else self.value[:40] + "…"
        return f"Column {self.column!r} holds {shown!r}, {self.problem}."


class Spelling(Section):
    type: Type
    missing: tuple[str, ...] = ()  # beyond the usual words
    decimal: Literal[".", ","] | None = None
    grouped: bool = False
    unit: str | None = None
    day_first: bool | None = None
    na_is_code: bool = False
    padded: bool = False

    @property
    def dtype(self) -> pl.DataType:
        return DTYPES.get(self.type, pl.String())

    @property
    def is_words(self) -> bool:
        return self.type in ("verbatim", "text")

    @property
    def missing_words(self) -> list[str]:
        if self.type == "verbatim":
            return [""]
        usual = [word for word in MISSING if not (word == "NA" and self.na_is_code)]
        return ["", *usual, *self.missing, *(() if self.is_words else NO_VALUE)]

    def widened(self) -> "Spelling":
        """The spelling for later files, where a count may be 2.5 and a date may have a time."""
        wider = {"integer": "number", "date": "datetime", "empty": "text"}
        return self.model_copy(update={"type": wider.get(self.type, self.type)})

    def trimmed(self, text: pl.Expr) -> pl.Expr:
        text = text.str.strip_chars(" " if self.is_words else None)
        return pl.when(~text.is_in(self.missing_words)).then(text)

    def read(self, texts: pl.Series) -> pl.Series:
        """Type a column of text, and raise CellError rather than lose a value."""
        if not self.missing and (plain := self._cast(texts)) is not None:
            return plain
        texts = apply(self.trimmed(VALUE), texts)
        if self.is_words:
            return texts
        values = self._cast(texts)
        if values is None:
            values = self._parse(texts).alias(texts.name)
        if values.null_count() > texts.null_count():
            lost = apply(VALUE.filter(pl.lit(values).is_null()).drop_nulls(), texts)
            raise CellError(texts.name, lost[0], self._problem())
        return values

    def _cast(self, texts: pl.Series) -> pl.Series | None:
        """Plain numbers or ISO dates, read quickly; None if any cell is something else."""
        if self.type in ("date", "datetime"):
            return parse_iso(texts, self.dtype)
        if self.type not in ("integer", "number") or self.grouped:
            return None
        if self.decimal == ",":
            texts = apply(VALUE.str.replace(",", ".", literal=True), texts)
        values = texts.cast(self.dtype, strict=False)
        if values.null_count() > texts.null_count():
            return None
        return apply(VALUE.fill_nan(None), values) if math.isnan(values.sum()) else values

    def _parse(self, texts: pl.Series) -> pl.Series:
        if self.type in ("integer", "number"):
            values = parse_numbers(texts, self.decimal, self.grouped, self.unit)
            if self.type == "integer":
                exact = texts.cast(pl.Int64, strict=False).alias("exact")
                return exact.fill_null(_if_unchanged(values, pl.Int64()))
            return values
        if self.type == "boolean":
            truths = VALUE.replace_strict(TRUTH, default=None, return_dtype=pl.Float64)
            return apply(truths, folded_text(texts)).cast(pl.Boolean)
        if self.type == "time":
            return parse_clocks(texts)
        if self.type == "empty":
            return texts.clear(len(texts))
        return _if_unchanged(parse_moments(texts, self.day_first), self.dtype)

    def _problem(self) -> str:
        if self.type in ("date", "datetime"):
            order = {True: ", day first", False: ", month first", None: " of a known order"}
            return f"which is not a date{order[self.day_first]}. Write it as YYYY-MM-DD"
        wanted = "number" if self.type == "integer" else self.type
        return f"which cannot be read as a {wanted}. Correct it, or leave the cell blank"


def typed(
    cells: pl.DataFrame, spellings: Mapping[str, Spelling], spaced: bool = True
) -> pl.DataFrame:
    """Read each text column that has a spelling. Unless `spaced`, no cell has stray spaces."""
    columns = cells.get_columns()
    texts = {i: spellings[c.name] for i, c in enumerate(columns) if _is_spelt(c, spellings)}
    tidy = {} if spaced else {i: s for i, s in texts.items() if s.is_words}
    # Looking for missing words is several times cheaper than replacing them.
    gaps = cells.select(
        pl.nth(i).is_in(s.missing_words).any().alias(str(i)) for i, s in tidy.items()
    )
    for i, spelling in texts.items():
        if i not in tidy or gaps[str(i)].item():
            columns[i] = spelling.read(columns[i])
    return pl.DataFrame(dict(zip(cells.columns, columns, strict=True)))


def typed_lazily(cells: pl.LazyFrame, spellings: Mapping[str, Spelling]) -> pl.LazyFrame:
    """`typed` as a query. Its errors surface only on collecting, so check the cells first."""

    def read(text: pl.Expr, spelling: Spelling) -> pl.Expr:
        if spelling.is_words:
            return spelling.trimmed(text)
        return text.map_batches(spelling.read, spelling.dtype, is_elementwise=True)

    return cells.with_columns(
        read(pl.nth(i), spellings[name])
        for i, (name, dtype) in enumerate(cells.collect_schema().items())
        if dtype == pl.String and name in spellings
    )


def check_lengths(cells: pl.DataFrame) -> None:
    lengths = cells.select(pl.selectors.string().str.len_bytes().max())
    for column in lengths.get_columns():
        if (column.item() or 0) > LONGEST_CELL:
            raise InputError(
                f"A cell of column {column.name!r} has {column.item():,} bytes, "
                f"beyond the limit of {LONGEST_CELL:,}."
            )


def _is_spelt(column: pl.Series, spellings: Mapping[str, Spelling]) -> bool:
    return column.dtype == pl.String and column.name in spellings


def _if_unchanged(values: pl.Series, dtype: pl.DataType) -> pl.Series:
    narrow = VALUE.cast(dtype, strict=False)
    return apply(pl.when(narrow.cast(values.dtype) == VALUE).then(narrow), values)
