"""Dates and times of day as people write them."""

import re

import polars as pl

from tabgraph.data.values.text import VALUE, apply

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_CLOCK = (
    r"(?<hour>[0-9]{1,2})[:.](?<minute>[0-9]{2})(?:[:.](?<second>[0-9]{2}(?:[.,][0-9]+)?))?"
    r"\s*(?<half>[ap]m)?"
)
_ZONE = r"\s*(?:z|utc|gmt)?(?:(?<sign>[+-])(?<ahead>[0-9]{2}):?(?<ahead_minutes>[0-9]{2})?)?"
_GAP = r"(?:st|nd|rd|th)?[-/., ]+"
MOMENT = (
    rf"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?<a>[0-9]{{4}}|[0-9]{{1,2}}|{_MONTH})(?<gap>{_GAP})(?<b>[0-9]{{1,2}}|{_MONTH}){_GAP}"
    rf"(?<c>[0-9]{{4}}|[0-9]{{1,2}})(?:[t, ]+{_CLOCK}{_ZONE})?$"
)
CLOCK = rf"(?i)^{_CLOCK}$"


def parse_moments(texts: pl.Series, day_first: bool | None) -> pl.Series:
    """Datetimes, in UTC where a zone is given. Null for no date, or one of unknown order."""
    texts = texts.alias("text")
    distinct = texts.unique()
    spaced = distinct.str.replace(r"^([0-9]{4})([0-9]{2})([0-9]{2})$", "$1-$2-$3")
    parts = spaced.str.to_lowercase().str.extract_groups(MOMENT).struct.unnest()
    zone = (_number("ahead") * 60 + _number("ahead_minutes")) * 60_000_000
    ahead = pl.when(pl.col("sign") == "-").then(-zone).otherwise(zone).cast(pl.Int64)
    instant = _date(day_first).cast(pl.Datetime("us")).cast(pl.Int64) + _microseconds() - ahead
    moments = parts.select(instant.cast(pl.Datetime("us"))).to_series()
    return texts.replace_strict(distinct, moments, default=None, return_dtype=pl.Datetime("us"))


def parse_clocks(texts: pl.Series) -> pl.Series:
    parts = apply(VALUE.str.to_lowercase().str.extract_groups(CLOCK), texts).struct.unnest()
    nanoseconds = pl.when(pl.col("hour").is_not_null()).then(_microseconds() * 1000)
    return parts.select(nanoseconds.cast(pl.Time)).to_series()


def parse_iso(texts: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    """The usual case, many times faster; None unless every cell is in one ISO form."""
    first = str(texts.first(ignore_nulls=True))
    if not re.match("[0-9]{4}-", first):
        return None
    form = "%Y-%m-%d"
    if len(first) > 10 and dtype != pl.Date:
        form += f"{'T' if 'T' in first else ' '}%H:%M:%S"
        form += "%.f" * ("." in first) + "Z" * first.endswith("Z")
    moments = apply(VALUE.str.strptime(dtype, form, strict=False, cache=False), texts)  # type: ignore[arg-type]
    # 01-02-24 fits the form too, as a day of the year 1.
    if moments.null_count() > texts.null_count() or str(moments.min()) < "1000":
        return None
    return moments


def _date(day_first: bool | None) -> pl.Expr:
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
    named_a, named_b = a.str.contains("[a-z]"), b.str.contains("[a-z]")
    # Two digits of year after one of day, as in 1.2.10, are a version number.
    dotted = pl.col("gap") == "."
    short_year = (c.str.len_bytes() == 2) & ~(dotted & ((a + b).str.len_bytes() < 4))
    century = pl.when(c < "69").then(pl.lit("20")).otherwise(pl.lit("19"))
    year = pl.when(c.str.len_bytes() == 4).then(c).when(short_year).then(century + c)
    day_month, month_day = _calendar(year, b, a), _calendar(year, a, b)
    numeric = day_month if day_first else month_day
    if day_first is None:
        either = pl.when((day_month == month_day).fill_null(True))
        numeric = either.then(pl.coalesce(day_month, month_day))
    return (
        pl.when(named_a)
        .then(month_day)
        .when(a.str.len_bytes() == 4)
        .then(_calendar(a, b, c))
        .when(named_b | dotted)
        .then(day_month)
        .otherwise(numeric)
    )


def _calendar(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
    numbers = {name: str(number) for number, name in enumerate(_MONTHS.split(), 1)}
    spelt = pl.concat_str(year, month.str.head(3).replace(numbers), day, separator="-")
    return spelt.str.to_date("%Y-%m-%d", strict=False)


def _microseconds() -> pl.Expr:
    """Since midnight; null for a time that no clock shows."""
    hour, minute, second, half = (
        _number("hour"),
        _number("minute"),
        _number("second"),
        pl.col("half"),
    )
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    total = ((hour * 60 + minute) * 60 + second) * 1e6
    return pl.when((hour < 24) & (minute < 60) & (second < 60)).then(total.round().cast(pl.Int64))


def _number(part: str) -> pl.Expr:
    return pl.col(part).str.replace(",", ".").cast(pl.Float64).fill_null(0)
