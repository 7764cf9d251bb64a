"""Deciding each text column's spelling from its tally, and refusing to guess."""

from collections.abc import Mapping
from typing import Literal

import polars as pl

from tabgraph.config.data import Kind
from tabgraph.config.read import ReadSettings
from tabgraph.data.values.numbers import FORMS
from tabgraph.data.values.spelling import CellError, Spelling, Type
from tabgraph.data.values.tally import EXAMPLES, Tally, tally_columns
from tabgraph.data.values.text import na_is_code

Plan = Mapping[str, Kind | Spelling | None]
"""For each column: a spelling that is known, a kind that it must have, or None to find out."""

_NUMBERS = tuple(FORMS)
_DATES = ("date", "date?", "day first", "month first")
_POINTS, _COMMAS = ("point", "grouped point"), ("comma", "grouped comma")
_ALL = (*_NUMBERS, *_DATES, "clock", "boolean", "word")
_FAMILIES: dict[Type, tuple[str, ...]] = {"number": _NUMBERS, "date": _DATES, "time": ("clock",)}


def survey(cells: pl.LazyFrame, plan: Plan, settings: ReadSettings) -> dict[str, Spelling]:
    """The spelling of each text column in the plan."""
    texts = [n for n, dtype in cells.collect_schema().items() if dtype == pl.String and n in plan]
    known = {name: wish for name in texts if isinstance(wish := plan[name], Spelling)}
    kinds = {name: wish for name in texts if not isinstance(wish := plan[name], Spelling)}
    tallies = tally_columns(cells, list(kinds), settings.missing)
    types = {name: _type(name, tallies[name], kind) for name, kind in kinds.items()}
    # A column with no evidence of its own follows the others.
    table = Tally()
    for name, tally in tallies.items():
        if types[name] in ("number", "date"):
            table.counts.update(tally.counts)
    return known | {
        name: _spelling(name, types[name], tally, table, settings)
        for name, tally in tallies.items()
    }


def _type(name: str, tally: Tally, kind: Kind | None) -> Type:
    cells = tally.count(*_ALL)
    if kind in ("number", "time"):
        return kind
    if kind in ("date", "datetime"):
        return "date"
    if kind in ("id", "code", "ignored"):
        whole = cells == tally.counts["whole"] == tally.counts.total() and _is_plain(tally)
        return "integer" if cells and whole else "verbatim"
    if kind:
        return "text"
    if not cells:
        return "text" if tally.counts["no value"] else "empty"
    if cells == tally.counts["boolean"] and not tally.counts["no value"]:
        return "boolean"
    if tally.counts["clock"] and tally.traits_of(*_DATES) == {"clock"}:
        return "time"  # 10.11.12 could be a date, but 18.00.00 cannot
    type_ = max(_FAMILIES, key=lambda family: tally.count(*_FAMILIES[family]))
    if type_ == "number" and not _are_measures(tally):
        return "text"
    family = _FAMILIES[type_]
    others = [form for form in _ALL if form not in family]
    if not tally.count(*others):
        return type_
    if _are_slips(tally, family, others):
        raise CellError(
            name,
            tally.seen(*others)[0],
            f"among {type_}s. Correct it, list its line in read.skip_lines or the value in "
            "read.missing, or make the column a category in data.kinds",
        )
    return "text"


def _is_plain(tally: Tally) -> bool:
    return all(text.lstrip("-").isdecimal() for text in tally.seen("whole"))


def _are_measures(tally: Tally) -> bool:
    """Not codes such as 007, amounts in several units, or a few labels such as "36 months"."""
    if tally.counts["code"] and not tally.count(*_POINTS, *_COMMAS):
        return False
    units = tally.traits_of(*_NUMBERS) - {""}
    few = len(tally.seen(*_NUMBERS)) < EXAMPLES
    return len(units) <= 1 and not (few and any(unit.isalpha() for unit in units))


def _are_slips(tally: Tally, family: tuple[str, ...], others: list[str]) -> bool:
    """Whether the odd cells are mistakes in a typed column, rather than some of its labels."""
    fitting, odd = tally.count(*family), tally.count(*others)
    variety, odd_variety = len(tally.seen(*family)), len(tally.seen(*others))
    if odd_variety > 5:
        return odd * 100 < fitting and tally.count(*_POINTS, *_COMMAS, *_DATES) > odd
    return (variety >= EXAMPLES and odd < fitting) or (odd == 1 and variety >= 4)


def _spelling(
    name: str, type_: Type, tally: Tally, table: Tally, settings: ReadSettings
) -> Spelling:
    missing = settings.missing
    if type_ == "number":
        return _number_spelling(name, tally, table, settings)
    if type_ == "date":
        return Spelling(
            type="datetime" if "timed" in tally.traits_of(*_DATES) else "date",
            missing=missing,
            day_first=_day_first(name, tally, table, settings),
        )
    if type_ == "text":
        code = "NA" in tally.examples["missing"] and na_is_code(tally.seen(*_ALL))
        return Spelling(type="text", missing=missing, na_is_code=code, padded=tally.padded)
    return Spelling(type=type_, missing=missing)


def _number_spelling(name: str, tally: Tally, table: Tally, settings: ReadSettings) -> Spelling:
    own = tally.count(*_POINTS, *_COMMAS)
    decimal = settings.decimal or _decimal_mark(tally if own else table)
    if decimal is None and tally.counts["comma?"]:
        raise CellError(
            name,
            tally.examples["comma?"][0],
            "whose comma may mark decimals or thousands. Set read.decimal to ',' or '.'",
        )
    grouped = decimal == "," and not tally.counts["point"]
    grouped = grouped and tally.count("point?", "grouped comma") > 0
    thousands = ["point?"] if grouped else ["comma?"] if decimal == "." else []
    whole = tally.count("whole", *thousands) == tally.count(*_NUMBERS)
    return Spelling(
        type="integer" if whole else "number",
        missing=settings.missing,
        decimal=decimal,
        grouped=grouped,
        unit=max(tally.traits_of(*_NUMBERS), default="") or None,
    )


def _decimal_mark(tally: Tally) -> Literal[".", ","] | None:
    points, commas = tally.count(*_POINTS), tally.count(*_COMMAS)
    return None if bool(points) == bool(commas) else "." if points else ","


def _day_first(name: str, tally: Tally, table: Tally, settings: ReadSettings) -> bool | None:
    if settings.day_first is not None:
        return settings.day_first
    witness = tally if tally.count("day first", "month first") else table
    days, months = witness.counts["day first"], witness.counts["month first"]
    if days and months and witness is tally:
        rarer, usual = sorted(("day first", "month first"), key=tally.count)
        problem = f"which is {rarer}, while {tally.examples[usual][0]!r} is {usual}"
        raise CellError(name, tally.examples[rarer][0], f"{problem}. Write dates in one order")
    if bool(days) != bool(months):
        return bool(days)
    if tally.counts["date?"]:
        raise CellError(
            name,
            tally.examples["date?"][0],
            "which may be day first or month first. Set read.day_first to true or false",
        )
    return None
