"""Counting the forms that the cells of text columns take."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from tabgraph.data.values import moments
from tabgraph.data.values.numbers import bare, number_form, unit_of
from tabgraph.data.values.text import MISSING, NO_VALUE

EXAMPLES = 21
_TEXT, _FORM = pl.col("text"), pl.col("form")


@dataclass
class Tally:
    """For one column: the cells of each form, a few distinct examples, and traits seen."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    traits: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    padded: bool = False

    def count(self, *forms: str) -> int:
        return sum(self.counts[form] for form in forms)

    def seen(self, *forms: str) -> list[str]:
        return [example for form in forms for example in self.examples[form]]

    def traits_of(self, *forms: str) -> set[str]:
        return {trait for form in forms for trait in self.traits[form]}


def count_forms(
    columns: Sequence[pl.Series], tallies: Mapping[str, Tally], missing: Sequence[str]
) -> None:
    """Add each column to its tally. They are stacked, so a wide table is as quick as a long one."""
    if not any(map(len, columns)):
        return
    sizes = pl.Series([len(column) for column in columns])
    owners = pl.int_range(len(columns), eager=True).repeat_by(sizes).explode().drop_nulls()
    distinct = (
        pl.DataFrame({"raw": pl.concat([c.alias("") for c in columns]), "column": owners})
        .drop_nulls()
        .group_by("column", "raw", maintain_order=True)
        .len()
        .with_row_index("order")
        .with_columns(text=pl.col("raw").str.strip_chars())
        .filter(~_TEXT.is_in(["", *missing]))
    )
    groups = (
        _with_forms(distinct)
        .sort("order")
        .group_by("column", "form")
        .agg(
            pl.col("len").sum(),
            _TEXT.head(EXAMPLES),
            pl.col("traits").drop_nulls().unique().str.join(" "),
            (pl.col("raw") != _TEXT).any(),
        )
    )
    for column, form, count, examples, traits, padded in groups.iter_rows():
        tally = tallies[columns[column].name]
        tally.counts[form] += count
        tally.examples[form] = list(dict.fromkeys(tally.examples[form] + examples))[:EXAMPLES]
        tally.traits[form].update(traits.split())
        tally.padded |= padded


def _with_forms(cells: pl.DataFrame) -> pl.DataFrame:
    """Give each cell a form, cheap tests first, and traits: a number's unit, a date's zone."""
    known = {
        "missing": _TEXT.is_in(MISSING),
        "no value": _TEXT.is_in(NO_VALUE),
        "boolean": _TEXT.str.contains("^(?i:true|false)$"),
        "word": ~_TEXT.str.contains(r"\d|^[+-]?(?i:inf|infinity)$"),
    }
    plain = pl.coalesce(number_form(_TEXT, forms=4), *_named(known))
    # A dressed number has more than its digits and a minus sign.
    dressed = pl.lit("dressed")
    cells = cells.with_columns(form=plain, traits=pl.when(_TEXT.str.starts_with("+")).then(dressed))
    done, rest = cells.filter(_FORM.is_not_null()), cells.filter(_FORM.is_null())
    if rest.is_empty():
        return done
    rest = rest.with_columns(form=bare(_TEXT), traits=dressed + " " + unit_of(_TEXT).fill_null(""))
    is_month = _TEXT.str.contains(f"(?i)^[0-9]{{4}} ({moments.MONTH})$")  # and no unit
    rest = rest.with_columns(form=pl.when(~is_month).then(number_form(_FORM)))
    numbers, rest = rest.filter(_FORM.is_not_null()), rest.filter(_FORM.is_null())
    return pl.concat([done, numbers, _with_moment_forms(rest) if len(rest) else rest])


def _with_moment_forms(cells: pl.DataFrame) -> pl.DataFrame:
    parts = moments.moment_parts(cells["text"]).with_columns(
        day=moments.moment(day_first=True),
        month=moments.moment(day_first=False),
        clock=moments.parse_clocks(cells["text"]).is_not_null(),
        duration=moments.parse_durations(cells["text"]).is_not_null(),
    )
    day, month, clock = pl.col("day"), pl.col("month"), pl.col("clock")
    forms = {
        "date": day == month,
        "date?": day != month,
        "day first": day.is_not_null(),
        "month first": month.is_not_null(),
        "clock": clock,
        "duration": pl.col("duration"),
    }
    timed = pl.coalesce(day, month).dt.time() != pl.time(0)
    traits = {"clock": clock, "calendar": ~clock, "timed": timed, **moments.moment_traits()}
    described = parts.select(
        form=pl.coalesce(*_named(forms), pl.lit("word")),
        traits=pl.concat_str(_named(traits), separator=" ", ignore_nulls=True),
    )
    return cells.with_columns(described)


def _named(tests: dict[str, pl.Expr]) -> list[pl.Expr]:
    return [pl.when(test).then(pl.lit(name)) for name, test in tests.items()]
