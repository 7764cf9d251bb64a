"""How one column's values are written, and reading text by that."""

import math
from collections.abc import Mapping
from typing import Literal

import polars as pl
from pydantic import ConfigDict

from tabgraph.config.section import Section
from tabgraph.data.values.moments import parse_clocks, parse_durations, parse_iso, parse_moments
from tabgraph.data.values.numbers import parse_numbers
from tabgraph.data.values.text import MISSING, NO_VALUE, TRUTH, VALUE, CellError, apply, folded_text

Type = Literal[
    "verbatim", "text", "empty", "integer", "number", "boolean",
    "date", "datetime", "time", "duration",
]  # fmt: skip
_DTYPES: dict[Type, pl.DataType] = {
    "integer": pl.Int64(),
    "number": pl.Float64(),
    "boolean": pl.Boolean(),
    "date": pl.Date(),
    "time": pl.Time(),
    "duration": pl.Duration("us"),
}


class Spelling(Section):
    """The type of a column's cells, and all that reading one of them as text depends on."""

    model_config = ConfigDict(extra="ignore")  # stored models also have `grouped`

    type: Type
    missing: tuple[str, ...] = ()  # beyond the usual words
    decimal: Literal[".", ","] | None = None
    unit: str | None = None
    day_first: bool | None = None
    year_first: bool = False  # where the year has two digits
    dotted: bool = False  # as in 01.02.2024
    zoned: bool | None = None
    na_is_code: bool = False
    padded: bool = False

    @property
    def dtype(self) -> pl.DataType:
        if self.type == "datetime":
            return pl.Datetime("us", "UTC" if self.zoned else None)
        return _DTYPES.get(self.type, pl.String())

    @property
    def is_words(self) -> bool:
        return self.type in ("verbatim", "text")

    @property
    def missing_words(self) -> list[str]:
        usual = () if self.type == "verbatim" else MISSING if self.is_words else MISSING + NO_VALUE
        return ["", *self.missing, *(w for w in usual if not (w == "NA" and self.na_is_code))]

    def widened(self) -> Spelling:
        """The spelling for later files, where a count may be 2.5 and a date may have a time."""
        wider = {"integer": "number", "date": "datetime", "empty": "text"}
        return self.model_copy(update={"type": wider.get(self.type, self.type)})

    def read(self, texts: pl.Series) -> pl.Series:
        """Type a column of text, and raise CellError rather than lose a value."""
        text = VALUE.str.strip_chars(" " if self.is_words else None)
        present = pl.when(~text.is_in(self.missing_words)).then(text)
        if self.is_words:
            return apply(present, texts)
        values = self.read_plain(texts)
        if values.null_count() == texts.null_count():
            return values
        rest = values.alias("").is_null().arg_true()
        cells = apply(present, texts.alias("").gather(rest))
        if (parsed := self.read_plain(cells)).count() < cells.count():
            parsed = self._parse(cells)
        if parsed.count() < cells.count():
            lost = cells.filter(parsed.is_null()).drop_nulls()
            raise CellError(texts.name, lost[0], self._problem())
        return values.alias("").scatter(rest, parsed).alias(texts.name)

    def read_plain(self, texts: pl.Series) -> pl.Series:
        """Read only the cells that are quick to read, bare numbers and ISO dates."""
        if self.missing:
            texts = apply(pl.when(~VALUE.is_in(self.missing)).then(VALUE), texts)
        if self.type in ("date", "datetime"):
            return parse_iso(texts, self.type == "datetime", bool(self.zoned)).cast(self.dtype)
        if self.type not in ("integer", "number"):
            return texts.clear(len(texts)).cast(self.dtype)
        if self.decimal == ",":
            texts = apply(VALUE.str.replace_many([".", ","], [" ", "."]), texts)
        values = texts.cast(self.dtype, strict=False)
        return apply(VALUE.fill_nan(None), values) if math.isnan(values.sum()) else values

    def _parse(self, texts: pl.Series) -> pl.Series:
        if self.type in ("integer", "number"):
            values = _if_unchanged(parse_numbers(texts, self.decimal, self.unit), self.dtype)
            exact = texts.cast(pl.Int64, strict=False).alias("exact")
            return exact.fill_null(values) if self.type == "integer" else values
        if self.type == "boolean":
            truths = VALUE.replace_strict(TRUTH, default=None, return_dtype=pl.Float64)
            return apply(truths, folded_text(texts)).cast(pl.Boolean)
        if self.type in ("time", "duration"):
            return parse_clocks(texts) if self.type == "time" else parse_durations(texts)
        if self.type == "empty":
            return self.read_plain(texts)
        return _if_unchanged(parse_moments(texts, self.day_first, self.year_first), self.dtype)

    def _problem(self) -> str:
        if self.type in ("date", "datetime"):
            order = {True: ", day first", False: ", month first", None: ""}[self.day_first]
            return f"which is not a date{order}. Write it as YYYY-MM-DD, or set read.day_first"
        wanted = "number" if self.type == "integer" else self.type
        return f"which cannot be read as a {wanted}. Correct it, or leave the cell blank"


def typed(cells: pl.DataFrame, spellings: Mapping[str, Spelling]) -> pl.DataFrame:
    """Read each text column that has a spelling."""
    columns = {column.name: column for column in cells.get_columns()}
    texts = [name for name in columns if name in spellings and columns[name].dtype == pl.String]
    return pl.DataFrame(columns | {name: spellings[name].read(columns[name]) for name in texts})


def _if_unchanged(values: pl.Series, dtype: pl.DataType) -> pl.Series:
    narrow = VALUE.cast(dtype, strict=False)
    return apply(pl.when(narrow.cast(values.dtype) == VALUE).then(narrow), values)
