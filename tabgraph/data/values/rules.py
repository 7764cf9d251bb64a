"""Deciding each text column's spelling from its tally, and refusing to guess."""

import re
from collections.abc import Mapping
from typing import Any

import polars as pl

from tabgraph.config.data import Kind
from tabgraph.config.read import ReadSettings
from tabgraph.data.values.moments import parse_moments
from tabgraph.data.values.numbers import FORMS
from tabgraph.data.values.spelling import Spelling, Type
from tabgraph.data.values.tally import EXAMPLES, Tally
from tabgraph.data.values.text import CellError, na_is_code
from tabgraph.errors import InputError

Wish = Kind | Spelling | None
"""For a column: its spelling in training, a kind that it must have, or None to find out."""

VERBATIM_KINDS = ("id", "code", "ignored")
_NUMBERS = tuple(FORMS)
_DATES = ("date", "date?", "day first", "month first")
_POINTS, _COMMAS = ("point", "grouped point"), ("comma", "grouped comma")
_ALL = (*_NUMBERS, *_DATES, "clock", "duration", "boolean", "word")
_FAMILIES: dict[Type, tuple[str, ...]] = {
    "number": _NUMBERS,
    "date": _DATES,
    "time": ("clock",),
    "duration": ("clock", "duration"),
}
# The values of two settings, and the forms that prove each.
_MARKS: dict[str | None, tuple[str, ...]] = {".": _POINTS, ",": _COMMAS}
_ORDERS: dict[bool | None, tuple[str, ...]] = {True: ("day first",), False: ("month first",)}
_SET_DECIMAL = "whose mark may be for decimals or for thousands. Set read.decimal to ',' or '.'"


def needs_tally(wish: Wish) -> bool:
    return not isinstance(wish, Spelling) or wish.type in ("number", "datetime")


def is_words(first_rows: Tally, wish: Wish) -> bool:
    """Whether a column's first rows already show that it stays text."""
    if wish in VERBATIM_KINDS:
        return first_rows.counts.total() > first_rows.counts["whole"]
    words, share = first_rows.counts["word"], 0.1 if len(first_rows.seen("word")) > 5 else 0.9
    return wish in ("category", "text") or (
        not wish and 100 <= words > share * first_rows.count(*_ALL)
    )


def plain_spelling(tally: Tally, wish: Wish, settings: ReadSettings) -> Spelling | None:
    """A spelling under which the cells so far are bare numbers or ISO dates, with no doubt."""
    forms, missing = {form for form in _ALL if tally.counts[form]}, settings.missing
    saved = wish if isinstance(wish, Spelling) else None
    kind = saved.type if saved else wish
    if saved:
        missing = missing or saved.missing
    if kind in VERBATIM_KINDS:
        return Spelling(type="integer") if _are_bare_integers(tally) else None
    if kind in (None, "date", "datetime") and forms == {"date"}:
        traits = tally.traits["date"]
        type_: Type = "datetime" if "timed" in traits else "date"
        return Spelling(type=type_, zoned="zoned" in traits, missing=missing)
    if kind not in (None, "number") or _units(tally):
        return None
    if forms == {"whole"}:
        return Spelling(type="integer", missing=missing)
    for mark, form in ((".", "point"), (",", "comma")):
        expected = not saved or saved.decimal in (None, mark)
        if expected and form in forms and forms <= {"whole", "code", form, f"{form}?"}:
            return Spelling(type="number", decimal=mark, missing=missing)
    return None


def choose_spellings(
    tallies: Mapping[str, Tally],
    plan: Mapping[str, Wish],
    settings: ReadSettings,
    *,
    comma_locale: bool = False,
) -> dict[str, Spelling]:
    """Each column's spelling. `comma_locale` is for a file that hints at decimal commas."""
    spellings = {name: _bare_spelling(name, tally, plan[name]) for name, tally in tallies.items()}
    # A column with no proof of its own follows the others, where they are not as in training.
    table = Tally()
    for name, spelling in spellings.items():
        if spelling.type in ("number", "date", "datetime"):
            usual = _MARKS.get(spelling.decimal, ()) + _ORDERS.get(spelling.day_first, ())
            table.counts.update({f: n for f, n in tallies[name].counts.items() if f not in usual})
    for name, spelling in spellings.items():
        tally, found = tallies[name], dict[str, Any]()
        if spelling.type == "number":
            trained = spelling is plan[name]
            if trained and not (spelling.decimal or comma_locale) and tally.counts["point?"]:
                # As it is read alone: a row's value must not depend on its batch.
                spelling = spelling.model_copy(update={"decimal": "."})
            decimal = _decimal(name, spelling, tally, table, settings, hint=comma_locale)
            found = {"decimal": decimal} | ({} if trained else _whole_and_unit(tally, decimal))
        elif spelling.type in ("date", "datetime"):
            found = _date_order(name, spelling, tally, table, settings) | _zone(
                name, spelling, tally
            )
        if settings.missing and plan[name] != "id":
            found["missing"] = settings.missing
        spellings[name] = spelling.model_copy(update=found)
    return spellings


def _bare_spelling(name: str, tally: Tally, wish: Wish) -> Spelling:
    """The spelling in training, or else one that has only its type decided."""
    if isinstance(wish, Spelling):
        return wish
    if (type_ := _type(name, tally, wish)) == "text":
        return Spelling(type=type_, na_is_code=na_is_code(tally.seen(*_ALL)), padded=tally.padded)
    timed = type_ == "date" and "timed" in tally.traits_of(*_DATES)
    return Spelling(type="datetime" if timed else type_)


def _type(name: str, tally: Tally, kind: Kind | None) -> Type:
    cells = tally.count(*_ALL)
    if kind in ("number", "time"):
        return "duration" if kind == "number" and tally.count("clock", "duration") else kind
    if kind in ("date", "datetime"):
        return "date"
    if kind in VERBATIM_KINDS:
        return "integer" if _are_bare_integers(tally) else "verbatim"
    if kind:
        return "text"
    if not cells:
        return "text" if tally.counts["no value"] else "empty"
    if cells == tally.counts["boolean"] and not tally.counts["no value"]:
        return "boolean"
    if tally.count("clock") and tally.count(*_DATES) and "calendar" not in tally.traits_of(*_DATES):
        return "time"  # 10.11.12 could be a date, but 18.00.00 cannot
    type_ = max(_FAMILIES, key=lambda family: tally.count(*_FAMILIES[family]))
    if type_ == "number" and not _are_measures(tally):
        return "text"
    others = [form for form in _ALL if form not in _FAMILIES[type_]]
    if not tally.count(*others):
        return type_
    # 2012-13 shows that 2011-12 is a season, and no month.
    seasons = all(re.fullmatch(r"\d{4}[-/]\d\d", cell) for cell in tally.seen(*_ALL))
    if not seasons and _are_slips(tally, _FAMILIES[type_], others):
        raise CellError(
            name,
            tally.seen(*others)[0],
            f"among {type_}s. Correct it, list its line in read.skip_lines or the value in "
            "read.missing, or make the column a category in data.kinds",
        )
    return "text"


def _are_bare_integers(tally: Tally) -> bool:
    whole = tally.counts["whole"] == tally.counts.total() > 0
    return whole and "dressed" not in tally.traits["whole"]


def _are_measures(tally: Tally) -> bool:
    """Not codes such as 007, amounts in several units, or a few labels such as "36 months"."""
    if tally.counts["code"] and not tally.count(*_POINTS, *_COMMAS):
        return False
    units, few = _units(tally), len(tally.seen(*_NUMBERS)) < EXAMPLES
    return len(units) <= 1 and not (few and any(unit.isalpha() for unit in units))


def _units(tally: Tally) -> set[str]:
    return tally.traits_of(*_NUMBERS) - {"dressed"}


def _are_slips(tally: Tally, family: tuple[str, ...], others: list[str]) -> bool:
    """Whether the odd cells are mistakes in a typed column, rather than some of its labels."""
    fitting, odd = tally.count(*family), tally.count(*others)
    variety, odd_variety = len(tally.seen(*family)), len(tally.seen(*others))
    if odd_variety > 5:
        return odd * 100 < fitting and tally.count(*_POINTS, *_COMMAS, *_DATES) > odd
    return (variety >= EXAMPLES and odd < fitting) or (odd == 1 and variety >= 4)


def _proven(choices: Mapping[Any, tuple[str, ...]], tally: Tally) -> set[Any]:
    return {choice for choice, forms in choices.items() if tally.count(*forms)}


def _decimal(
    name: str, saved: Spelling, tally: Tally, table: Tally, settings: ReadSettings, *, hint: bool
) -> str | None:
    """The decimal mark. It matters only for a cell such as 1,250, which proves neither."""
    own, doubtful = _proven(_MARKS, tally), tally.seen("comma?", "point?")
    if settings.decimal and len(own) < 2:
        return own.pop() if own else settings.decimal
    marks = (own or _proven(_MARKS, table)) | ({saved.decimal} - {None})
    # Without proof 1.250 is a fraction, except beside 911 in a file that hints at commas.
    thousands = tally.counts["comma?"] or (hint and tally.counts["whole"])
    if doubtful and (len(marks) > 1 or (thousands and not marks)) and not settings.decimal:
        raise CellError(name, doubtful[0], _SET_DECIMAL)
    return settings.decimal or saved.decimal or (marks.pop() if len(marks) == 1 else None)


def _whole_and_unit(tally: Tally, decimal: str | None) -> dict[str, Any]:
    thousands = {",": "point?", ".": "comma?", None: ""}[decimal]
    whole = tally.count("whole", thousands) == tally.count(*_NUMBERS)
    return {"type": "integer" if whole else "number", "unit": max(_units(tally), default=None)}


def _date_order(
    name: str, saved: Spelling, tally: Tally, table: Tally, settings: ReadSettings
) -> dict[str, Any]:
    own, doubtful = _proven(_ORDERS, tally), tally.seen("date?")
    dotted = bool(doubtful) and "undotted" not in tally.traits["date?"]
    trained = saved.day_first if saved.dotted or not dotted else None
    year_first = settings.year_first
    if year_first is None:
        year_first = saved.year_first or "year_first" in tally.traits_of(*_DATES)
        if not year_first and (trained, settings.day_first) == (None, None):
            _check_year_last(name, tally)
    order = settings.day_first
    if order is None and not year_first:
        if len(own) > 1:
            rarer, usual = sorted(("day first", "month first"), key=tally.count)
            problem = f"which is {rarer}, while {tally.examples[usual][0]!r} is {usual}"
            raise CellError(name, tally.examples[rarer][0], f"{problem}. Write dates in one order")
        usual_order = {True} if dotted and trained is None else _proven(_ORDERS, table)
        orders = (own or usual_order) | ({trained} - {None})
        if doubtful and len(orders) != 1:
            problem = "which may be day first or month first. Set read.day_first to true or false"
            raise CellError(name, doubtful[0], problem)
        order = next(iter(own or orders)) if len(own or orders) == 1 else None
    return {"day_first": order, "year_first": year_first, "dotted": dotted}


def _check_year_last(name: str, tally: Tally) -> None:
    """Refuse dates such as 23-01-05 whose last number varies more than the first, as days do."""
    cells = tally.seen(*_DATES)
    found = [re.match(r"(\d\d)[-/.]\d\d[-/.](\d\d)(?!\d)", cell) for cell in cells]
    firsts, lasts = ({match[n] for match in found if match} for n in (1, 2))
    varied = all(found) and len(firsts) + 1 < len(lasts)
    if varied and not parse_moments(pl.Series(cells), None, year_first=True).has_nulls():
        problem = "whose year may come first or last. Set read.year_first to true or false"
        raise CellError(name, cells[0], problem)


def _zone(name: str, saved: Spelling, tally: Tally) -> dict[str, Any]:
    zones = {trait == "zoned" for trait in tally.traits_of(*_DATES) & {"zoned", "local"}}
    if len(zones | ({saved.zoned} - {None})) > 1:
        raise mixed_zones(name, None if len(zones) > 1 else saved.zoned)
    return {"zoned": zones.pop()} if zones and saved.type == "datetime" else {}


def mixed_zones(name: str, zoned_in_training: bool | None) -> InputError:
    problem = {
        None: "times with a zone and times without. Write them all in one way",
        True: "times with no zone, but had zones in training. Add their zone",
        False: "times with a zone, but had none in training. Give local times with no zone",
    }
    return InputError(f"Column {name!r} has {problem[zoned_in_training]}.")
