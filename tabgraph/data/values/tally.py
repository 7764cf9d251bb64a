"""Counting the forms that the cells of text columns take, over a table of any size."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from tabgraph.data.values.moments import CLOCK, MOMENT, parse_clocks, parse_moments
from tabgraph.data.values.numbers import bare, number_form, unit_of
from tabgraph.data.values.spelling import check_lengths
from tabgraph.data.values.text import MISSING, NO_VALUE

EXAMPLES = 21
BATCH_CELLS = 2_000_000
_FIRST_ROWS = 5_000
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

    @property
    def surely_words(self) -> bool:
        words = self.counts["word"]
        return words >= 100 and words > self.counts.total() * 0.9


def tally_columns(
    cells: pl.LazyFrame, names: Sequence[str], missing: Sequence[str]
) -> dict[str, Tally]:
    """Tally every cell, except of columns whose first rows are plainly words."""
    tallies = {name: Tally() for name in names}
    if names:
        first = cells.select(pl.selectors.by_name(names)).head(_FIRST_ROWS).collect()
        _add(first, tallies, missing)
        unsure = [name for name in names if not tallies[name].surely_words]
        if unsure and len(first) == _FIRST_ROWS:
            for batch in batches(cells.select(pl.selectors.by_name(unsure)).slice(_FIRST_ROWS)):
                _add(batch, tallies, missing)
    return tallies


def batches(rows: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    yield from rows.collect_batches(chunk_size=max(1, BATCH_CELLS // len(rows.collect_schema())))


def _add(batch: pl.DataFrame, tallies: dict[str, Tally], missing: Sequence[str]) -> None:
    """All columns are stacked into one, so that a wide table costs no more than a long one."""
    if batch.is_empty():
        return
    check_lengths(batch)
    stacked = pl.concat([column.alias("raw") for column in batch.get_columns()], rechunk=True)
    distinct = (
        stacked.to_frame()
        .with_columns(column=pl.int_range(pl.len()) // len(batch))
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
            pl.col("trait").fill_null("").unique().head(EXAMPLES),
            (pl.col("raw") != _TEXT).any(),
        )
    )
    names = batch.columns
    for column, form, count, examples, traits, padded in groups.iter_rows():
        tally = tallies[names[column]]
        tally.counts[form] += count
        tally.examples[form] = list(dict.fromkeys(tally.examples[form] + examples))[:EXAMPLES]
        tally.traits[form].update(traits)
        tally.padded |= padded


def _with_forms(cells: pl.DataFrame) -> pl.DataFrame:
    """Give each cell a form, cheap tests first, and a trait: a number's unit, a date's clock."""
    known = (
        pl.when(_TEXT.is_in(MISSING))
        .then(pl.lit("missing"))
        .when(_TEXT.is_in(NO_VALUE))
        .then(pl.lit("no value"))
        .when(_TEXT.str.contains("^(?i:true|false)$"))
        .then(pl.lit("boolean"))
        .when(~_TEXT.str.contains(r"\d|^[+-]?(?i:inf|infinity)$"))
        .then(pl.lit("word"))
    )
    plain = pl.coalesce(number_form(_TEXT, forms=4), known)
    cells = cells.with_columns(form=plain, trait=pl.lit(None, pl.String))
    done, rest = cells.filter(_FORM.is_not_null()), cells.filter(_FORM.is_null())
    if rest.is_empty():
        return done
    rest = rest.with_columns(form=bare(_TEXT), trait=unit_of(_TEXT))
    rest = rest.with_columns(form=number_form(_FORM))
    timely = _FORM.is_null() & (_TEXT.str.contains(MOMENT) | _TEXT.str.contains(CLOCK))
    parts = [done, rest.filter(~timely), _with_moment_forms(rest.filter(timely))]
    return pl.concat(parts).with_columns(_FORM.fill_null("word"))


def _with_moment_forms(cells: pl.DataFrame) -> pl.DataFrame:
    if cells.is_empty():
        return cells
    texts = cells["text"]
    day, month = pl.lit(parse_moments(texts, True)), pl.lit(parse_moments(texts, False))
    clock = pl.lit(parse_clocks(texts)).is_not_null()
    moment = pl.coalesce(day, month)
    forms = {
        "date": day == month,
        "date?": day != month,
        "day first": day.is_not_null(),
        "month first": month.is_not_null(),
        "clock": clock,
    }
    traits = {"clock": clock, "timed": moment != moment.dt.truncate("1d")}
    return cells.with_columns(form=_first_true(forms), trait=_first_true(traits))


def _first_true(tests: dict[str, pl.Expr]) -> pl.Expr:
    return pl.coalesce(pl.when(test).then(pl.lit(name)) for name, test in tests.items())
