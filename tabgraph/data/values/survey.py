"""Finding the spellings of a table's text columns, batch by batch."""

from collections.abc import Callable, Iterator, Mapping

import polars as pl

from tabgraph.config.read import ReadSettings
from tabgraph.data.values import rules
from tabgraph.data.values.spelling import Spelling
from tabgraph.data.values.tally import Tally, count_forms
from tabgraph.data.values.text import VALUE, apply

BATCH_CELLS = 2_000_000
FIRST_ROWS = 5_000


class Survey:
    """Tallies every cell of the planned columns, wherever the batches are cut.

    While a column is plain numbers or dates, its cells are parsed and not tallied. If a later
    cell shows that it is not, the table is surveyed again without that short cut.
    """

    def __init__(self, plan: Mapping[str, rules.Wish], settings: ReadSettings) -> None:
        self._plan, self._settings, self._not_plain = plan, settings, set[str]()

    def run(self, add_batches: Callable[[], object]) -> dict[str, Tally]:
        """Call `add_batches`, which gives the whole table to `add`, and return the tallies."""
        self._tallies = {name: Tally() for name in self._plan}
        self._open = {name for name, wish in self._plan.items() if rules.needs_tally(wish)}
        self._rows, self._plain = 0, dict[str, Spelling]()
        self.number_types = dict[str, pl.DataType]()  # the columns that a reader may parse itself
        add_batches()
        if misread := {name for name in self._plain if not self._plain_spelling(name)}:
            self._not_plain |= misread
            return self.run(add_batches)
        return self._tallies

    def add(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Tally a batch, and return it with those columns typed that were wholly plain."""
        if 0 < (first := FIRST_ROWS - self._rows) < len(batch):
            self.add(batch[:first])
            self.add(batch[first:])
            return batch
        columns, unread = {column.name: column for column in batch.get_columns()}, []
        for name, texts in columns.items():
            if name in self._open and texts.dtype == pl.String:
                columns[name], rest = self._read_plain(texts)
                unread += [rest] if len(rest) else []
        count_forms(unread, self._tallies, self._settings.missing)
        self._rows += len(batch)
        for name in (rest.name for rest in unread):
            if name not in self._not_plain and (plain := self._plain_spelling(name)):
                self._plain[name] = plain
        if self._rows == FIRST_ROWS:
            self._open -= {n for n in self._open if rules.is_words(self._tallies[n], self._plan[n])}
        return pl.DataFrame(columns)

    def _plain_spelling(self, name: str) -> Spelling | None:
        return rules.plain_spelling(self._tallies[name], self._plan[name], self._settings)

    def _read_plain(self, texts: pl.Series) -> tuple[pl.Series, pl.Series]:
        """The column, typed if it is wholly plain, and the cells that are not."""
        name = texts.name
        if not (plain := self._plain.get(name)):
            return texts, texts
        values = plain.read_plain(texts)
        if plain.type == "integer":  # not 007, +47 or a code of 19 digits
            exact = (VALUE.cast(pl.String) == texts) & (VALUE.abs() < 10**18)
            values = apply(pl.when(exact).then(VALUE), values)
        if values.null_count() > texts.null_count():
            self.number_types.pop(name, None)
            return texts, apply(VALUE.filter(pl.lit(values).is_null()), texts)
        is_key = self._plan[name] in rules.VERBATIM_KINDS
        if values.dtype.is_numeric() and not (is_key or plain.decimal == "," or plain.missing):
            self.number_types[name] = values.dtype
        return values, texts.clear()


def survey(
    cells: pl.LazyFrame, plan: Mapping[str, rules.Wish], settings: ReadSettings
) -> dict[str, Spelling]:
    """The spelling of each text column in the plan."""
    types = cells.collect_schema()
    plan = {name: wish for name, wish in plan.items() if types.get(name) == pl.String}
    texts, counting = cells.select(pl.selectors.by_name(list(plan))), Survey(plan, settings)
    tallies = (
        counting.run(lambda: sum(len(counting.add(b)) for b in batches(texts))) if plan else {}
    )
    return rules.choose_spellings(tallies, plan, settings)


def batches(rows: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    yield from rows.collect_batches(chunk_size=max(1, BATCH_CELLS // len(rows.collect_schema())))
