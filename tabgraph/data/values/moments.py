"""Dates, times of day and durations as people write them."""

import re

import polars as pl

from tabgraph.data.values.text import VALUE, apply

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_CLOCK = (
    r"(?<hour>[0-9]{1,2})[:.](?<minute>[0-9]{2})(?:[:.](?<second>[0-9]{2}(?:[.,][0-9]+)?))?"
    r"\s*(?<half>[ap]m)?"
)
_ZONE = r"\s*(?<utc>z|utc|gmt)?(?:(?<sign>[+-])(?<ahead>[0-9]{2}):?(?<ahead_minutes>[0-9]{2})?)?"
_GAP = r"(?:st|nd|rd|th)?(?: of |[-/., ]+)"
_YEAR = "(?:1[6-9]|2[01])[0-9]{2}"
_MOMENT = (
    rf"^(?<a>[0-9]{{4}}|[0-9]{{1,2}}|{MONTH})(?<gap>{_GAP})(?<b>[0-9]{{1,2}}|{MONTH}){_GAP}"
    rf"(?<c>[0-9]{{4}}|[0-9]{{1,2}})(?:(?: at |[t:, ]+){_CLOCK}{_ZONE})?$"
)
# Other forms, rewritten as that one. A month or a quarter stands for its first day.
_REWRITES = {
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* ": "",
    r"^([0-9]{4})([0-9]{2})([0-9]{2})$": "$1-$2-$3",
    r"^([0-9]{4})[年년] ?([0-9]+)[月월] ?([0-9]+)[日일]": "$1-$2-$3",
    rf"^([0-9]{{1,2}})({MONTH})([0-9]{{2}})": "$1-$2-$3",
    rf"^({MONTH}) +([0-9]+) ([0-9:]{{8}}(?: utc| gmt)?) ([0-9]{{4}})$": "$1 $2 $4 $3",
    rf"^({_YEAR})[-/m年 ]([0-9]{{1,2}}|{MONTH})月?$": "$1-$2-1",
    rf"^([0-9]{{1,2}})[-/]({_YEAR})$": "$2-$1-1",
    rf"^({MONTH})(?:[-/., ]*({_YEAR})|-([0-9]{{2}}))$": "1 $1 $2$3",
    rf"^q([1-4])[-/ ]?({_YEAR})$": "$2-q$1",
    **{rf"^({_YEAR})[- ]?q{n + 1}$": f"$1-{3 * n + 1}-1" for n in range(4)},
}
_DURATION = r"^(?<hour>[0-9]+):(?<minute>[0-9]{2})(?::(?<second>[0-9]{2}(?:[.,][0-9]+)?))?$"
_A, _B, _C = pl.col("a"), pl.col("b"), pl.col("c")
_ALL_SHORT = pl.concat_str(_A, _B, _C).str.contains("^[0-9]{6}$")


def moment_parts(texts: pl.Series) -> pl.DataFrame:
    """The named parts of each date, such as `a`, `b`, `c` and `hour`; all null for other text."""
    text = VALUE.str.to_lowercase()
    for pattern, rewritten in _REWRITES.items():
        text = text.str.replace(pattern, rewritten)
    return apply(text.str.extract_groups(_MOMENT), texts).struct.unnest()


def moment(day_first: bool | None, year_first: bool = False) -> pl.Expr:
    """The datetime of `moment_parts`, in UTC if it has a zone. Null if its order is unknown."""
    zone = (_number("ahead") * 60 + _number("ahead_minutes")) * 60_000_000
    ahead = pl.when(pl.col("sign") == "-").then(-zone).otherwise(zone).cast(pl.Int64)
    midnight = _date(day_first, year_first).cast(pl.Datetime("us")).cast(pl.Int64)
    return (midnight + _time_of_day() - ahead).cast(pl.Datetime("us"))


def moment_traits() -> dict[str, pl.Expr]:
    """What `moment_parts` show of how a date is written."""
    zoned = pl.col("utc").is_not_null() | pl.col("sign").is_not_null()
    return {
        "zoned": zoned,
        "local": pl.col("hour").is_not_null() & ~zoned,
        "undotted": pl.col("gap") != ".",
        "year_first": _ALL_SHORT & (_A > "31"),
    }


def parse_moments(texts: pl.Series, day_first: bool | None, year_first: bool) -> pl.Series:
    distinct = texts.alias("text").unique()
    moments = moment_parts(distinct).select(moment(day_first, year_first)).to_series()
    return texts.alias("text").replace_strict(distinct, moments, default=None)


def parse_clocks(texts: pl.Series) -> pl.Series:
    parts = apply(VALUE.str.to_lowercase().str.extract_groups(f"^{_CLOCK}$"), texts).struct.unnest()
    nanoseconds = pl.when(pl.col("hour").is_not_null()).then(_time_of_day() * 1000)
    return parts.select(nanoseconds.cast(pl.Time)).to_series()


def parse_durations(texts: pl.Series) -> pl.Series:
    parts = apply(VALUE.str.extract_groups(_DURATION), texts).struct.unnest()
    return parts.select(_microseconds(pl.col("hour").cast(float)).cast(pl.Duration)).to_series()


def parse_iso(texts: pl.Series, timed: bool, zoned: bool) -> pl.Series:
    """The usual case, many times faster. Null for a cell in any other ISO form than the first."""
    first, form = str(texts.first(ignore_nulls=True)), "%Y-%m-%d"
    if timed and len(first) > 10:
        form += f"{'T' if 'T' in first else ' '}%H:%M:%S%.f"
        form += ("Z" if first.endswith("Z") else "%#z") * zoned
    dtype = pl.Datetime("us") if timed else pl.Date
    if not re.match("[0-9]{4}-", first):
        return texts.clear(len(texts)).cast(dtype)
    values = VALUE.str.strptime(dtype, form, strict=False, cache=False).cast(dtype)
    # 01-02-24 fits the form too, as a day of the year 1.
    return apply(
        pl.when(pl.date(1000, 1, 1).cast(dtype) <= VALUE).then(VALUE), apply(values, texts)
    )


def _date(day_first: bool | None, year_first: bool) -> pl.Expr:
    # Two digits of year after one of day, as in 1.2.10, are a version number.
    version = (pl.col("gap") == ".") & ((_A + _B).str.len_bytes() < 4)
    year = pl.when(_C.str.len_bytes() == 4).then(_C).when(~version).then(_with_century(_C))
    day_month, month_day = _calendar(year, _B, _A), _calendar(year, _A, _B)
    numeric = day_month if day_first else month_day
    if day_first is None:
        either = pl.when((day_month == month_day).fill_null(True))
        numeric = either.then(pl.coalesce(day_month, month_day))
    return (
        pl.when(_A.str.contains("[a-z]"))
        .then(month_day)
        .when(_A.str.len_bytes() == 4)
        .then(_calendar(_A, _B, _C))
        .when(_ALL_SHORT & (year_first | (_A > "31")))
        .then(_calendar(_with_century(_A), _B, _C))
        .when(_B.str.contains("[a-z]"))
        .then(day_month)
        .otherwise(numeric)
    )


def _with_century(year: pl.Expr) -> pl.Expr:
    century = pl.when(year < "69").then(pl.lit("20")).otherwise(pl.lit("19"))
    return pl.when(year.str.len_bytes() == 2).then(century + year)


def _calendar(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
    numbers = {name: str(number) for number, name in enumerate(_MONTHS.split(), 1)}
    spelt = pl.concat_str(year, month.str.head(3).replace(numbers), day, separator="-")
    return spelt.str.to_date("%Y-%m-%d", strict=False)


def _time_of_day() -> pl.Expr:
    """Microseconds since midnight; null for a time that no clock shows."""
    hour, half = _number("hour"), pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    return pl.when(hour < 24).then(_microseconds(hour))


def _microseconds(hour: pl.Expr) -> pl.Expr:
    minute, second = _number("minute"), _number("second")
    total = ((hour * 60 + minute) * 60 + second) * 1e6
    return pl.when((minute < 60) & (second < 60)).then(total.round().cast(pl.Int64, strict=False))


def _number(part: str) -> pl.Expr:
    return pl.col(part).str.replace(",", ".").cast(pl.Float64).fill_null(0)
