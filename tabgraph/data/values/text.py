"""The spellings of missing values, booleans, keys and categories."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from tabgraph.errors import InputError

MISSING = ("?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "NaT", "\\N")
# Among numbers or dates these mean that there is none; among words they may be a word.
NO_VALUE = ("None", "none", "na", "-", "--", ".", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!")
TRUTH = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), 0.0),
}
VALUE = pl.first()
LONGEST_CELL = 1_000_000

_KEY = VALUE.str.strip_chars().str.replace(r"^(-?\d+)\.0$", "$1")
_FOLDED = _KEY.str.normalize("NFKC").str.to_lowercase()
_CATEGORY = pl.when(~_KEY.is_in(["", *MISSING])).then(_FOLDED)
_WORTH_CHECKING = 10_000
_REGIONS = ("EMEA", "APAC", "APJ", "LATAM", "ROW")


class CellError(InputError):
    """A value that cannot be read. Whoever knows the file can add its line."""

    def __init__(self, column: str, value: str, problem: str) -> None:
        super().__init__(column, value, problem)
        self.column, self.value, self.problem = column, value, problem

    def __str__(self) -> str:
        shown = self.value if len(self.value) <= 40 else self.value[:40] + "…"
        return f"Column {self.column!r} holds {shown!r}, {self.problem}."


def check_lengths(cells: pl.DataFrame) -> None:
    for column in cells.select(pl.selectors.string().str.len_bytes().max()).get_columns():
        if (column.item() or 0) > LONGEST_CELL:
            problem = f"has {column.item():,} bytes, beyond the limit of {LONGEST_CELL:,}"
            raise InputError(f"A cell of column {column.name!r} {problem}.")


def apply(expression: pl.Expr, series: pl.Series) -> pl.Series:
    """Evaluate an expression of `VALUE`. Series methods would take `^a$` as a pattern of names."""
    return series.to_frame().select(expression).to_series().alias(series.name)


def distinct(series: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """Values to work on once each, and which of them each row has."""
    if series.dtype != pl.String or len(series) <= _WORTH_CHECKING:
        return series, np.arange(len(series))
    values = series.unique()
    return values, series.replace_strict(values, np.arange(len(values))).to_numpy()


def as_text(series: pl.Series) -> pl.Series:
    if series.dtype == pl.String:
        return series
    if series.dtype.is_float():
        whole = VALUE.cast(pl.Int64, strict=False)
        spelt = pl.when(whole == VALUE).then(whole.cast(pl.String))
        return apply(spelt.otherwise(VALUE.fill_nan(None).cast(pl.String)), series)
    return series.cast(pl.String)


def canonical_text(series: pl.Series) -> pl.Series:
    """The spelling of keys and groups: 3, 3.0 and "3" agree, but "03" and "a", "A" stay apart."""
    if series.dtype.is_decimal():
        series = without_final_zeros(as_text(series))
    return apply(pl.when(_KEY != "").then(_KEY), as_text(series))


def without_final_zeros(texts: pl.Series) -> pl.Series:
    """0.10 as 0.1, and 3.00 as 3."""
    number = VALUE.str.replace(r"^(-?[0-9]+)\.0+$|^(-?[0-9]+\.[0-9]*[1-9])0+$", "$1$2")
    return apply(number, texts)


def folded_text(series: pl.Series) -> pl.Series:
    """The spelling of categories: also blind to letter case, and null for a missing word."""
    texts = as_text(series)
    if len(texts) > _WORTH_CHECKING:
        changing = VALUE.str.contains("[^0-9a-z]") | VALUE.is_in(["", *MISSING])
        if not apply(changing.any(), texts).item():
            return texts
        values, which = distinct(texts)
        return apply(_CATEGORY, values).gather(which)
    return apply(_CATEGORY, texts)


def case_matters(values: Iterable[str]) -> bool:
    """Whether values are codes such as a-z and A-Z, rather than words typed in several ways."""
    short = {value for value in values if len(value) <= 2}
    return len(short) - len({value.lower() for value in short}) >= 6


def na_is_code(values: Iterable[str]) -> bool:
    """Whether "NA" stands among codes like itself, as Namibia or North America does."""
    others = set(values) - {"NO", "OK", *MISSING}
    capitals = all(value.isalpha() and value.isupper() and len(value) <= 5 for value in others)
    return capitals and any(len(value) == 2 or value in _REGIONS for value in others)


def are_booleans(folded: Iterable[str]) -> bool:
    """Whether values spell both truths and nothing else. Lone letters must be a known pair."""
    words = set(folded)
    if {TRUTH.get(word) for word in words} != {0.0, 1.0}:
        return False
    return words in ({"y", "n"}, {"t", "f"}, {"0", "1"}) or any(len(word) > 1 for word in words)
