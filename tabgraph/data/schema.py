"""What each column of a table is, and the features that it gives."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from tabgraph.config.data import DataSettings, Kind
from tabgraph.config.read import ReadSettings
from tabgraph.config.section import Section
from tabgraph.data.digest import digest_columns
from tabgraph.data.features import Column, Role, as_floats, category_texts, check_exact
from tabgraph.data.kinds import infer_columns
from tabgraph.data.names import check_width, listed, require, respellings
from tabgraph.data.values.rules import mixed_zones, needs_tally
from tabgraph.data.values.spelling import Spelling, typed
from tabgraph.data.values.survey import survey
from tabgraph.data.values.text import as_text, canonical_text
from tabgraph.errors import InputError

__all__ = ["Column", "Features", "Schema", "canonical_text", "infer_schema", "time_values"]

# A column with two roles keeps the later, which decides how it is read.
ROLES: tuple[Role, ...] = ("group", "weight", "exposure", "key", "time")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Features:
    numbers: np.ndarray  # (rows, numbers), NaN for missing
    categories: pl.DataFrame  # text, null for missing; no rows if there are no columns
    cells: dict[str, pl.Series]  # of the columns that are embedded

    @cached_property
    def digests(self) -> np.ndarray:
        """(rows, categories)."""
        return digest_columns(self.categories, len(self.numbers))


class Schema(Section):
    """Types and spellings only. Whatever is fitted to the values belongs to the encoder."""

    columns: tuple[Column, ...]  # all but the target, in input order
    target: Column | None = None
    target_position: int = 0
    missing_codes: tuple[float, ...] = ()

    @cached_property
    def number_columns(self) -> list[int]:
        """For each number, the position of the column that it comes from."""
        return [i for i, column in enumerate(self.columns) for _ in range(column.width)]

    @cached_property
    def category_columns(self) -> list[int]:
        return [i for i, column in enumerate(self.columns) if column.has_levels]

    @cached_property
    def inputs(self) -> list[str]:
        """The columns that a prediction reads."""
        return [column.name for column in self.columns if column.width or column.is_category]

    @cached_property
    def required(self) -> list[str]:
        """The inputs that a table to predict must have."""
        optional = {column.name for column in self.columns if column.optional}
        return [name for name in self.inputs if name not in optional]

    def with_optional(self, names: Iterable[str]) -> Self:
        """A copy in which these columns, too, may be absent from a table to predict."""
        chosen = set(names)
        columns = tuple(
            column.model_copy(update={"optional": True}) if column.name in chosen else column
            for column in self.columns
        )
        # model_copy would keep the cached properties.
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        return type(self)(**fields | {"columns": columns})

    @cached_property
    def carried(self) -> list[str]:
        """The key and id columns, which are copied into predictions."""
        return [column.name for column in self.columns if column.kind == "id"]

    @cached_property
    def all_columns(self) -> list[Column]:
        """With the target in its place."""
        columns = list(self.columns)
        if self.target:
            columns.insert(self.target_position, self.target)
        return columns

    @cached_property
    def spellings(self) -> dict[str, Spelling]:
        """How later files are read, for the columns whose values are used."""
        used = {*self.inputs, *(c.name for c in self.columns if c.role in ("time", "weight"))}
        return {c.name: c.spelling.widened() for c in self.columns if c.name in used}

    def features(self, frame: pl.DataFrame) -> Features:
        """Each row's features, which depend on that row alone."""
        given = {series.name: series for series in frame.get_columns()}
        if not all(name in given for name in self.inputs):
            given = {series.name: series for series in self.matched(frame).get_columns()}
        given |= self._measures([given[name] for name in self.inputs])
        for column in self.columns:
            if column.name in given and (column.is_category or column.is_id):
                check_exact(given[column.name], is_id=column.is_id)
        # Filled column by column, so each is one contiguous copy.
        numbers = np.empty((len(self.number_columns), frame.height))
        for column, start, end in self.slots:
            numbers[start:end] = column.numbers(given[column.name])
            if self.missing_codes and column.kind == "number":
                numbers[start, np.isin(numbers[start], self.missing_codes)] = np.nan
        categories = [self.columns[i] for i in self.category_columns]
        texts = category_texts(categories, [given[c.name] for c in categories])
        cells = {c.name: given[c.name] for c in self.columns if c.is_embedded}
        return Features(numbers.T, texts, cells)

    def matched[Frame: (pl.DataFrame, pl.LazyFrame)](self, frame: Frame) -> Frame:
        """Name the columns as in training, and add each absent optional one as missing cells."""
        frame = frame.rename(self.renames(frame.collect_schema().names()))
        present = frame.collect_schema()
        absent = [name for name in self.inputs if name not in present]
        if unreported := [name for name in absent if name not in self._reported_absent]:
            logger.warning("The table has no %s, which is taken as missing.", listed(unreported))
            self._reported_absent.update(unreported)
        return frame.with_columns(pl.repeat(None, pl.len()).alias(name) for name in absent)

    def renames(self, names: list[str]) -> dict[str, str]:
        renames = respellings(names, (column.name for column in self.all_columns))
        require([renames.get(name, name) for name in names], self.required, "needed by the model")
        return renames

    def typed(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Any of the columns, with their text read as numbers and dates as in training."""
        renames = respellings(frame.columns, (column.name for column in self.all_columns))
        frame = frame.rename(renames)
        return typed(
            frame.with_columns(self._measures(frame.get_columns()).values()), self.spellings
        )

    def times(self, frame: pl.DataFrame) -> np.ndarray:
        """`time_values` of the time column, read by its saved spelling."""
        column = next(column for column in self.columns if column.role == "time")
        return time_values(self.typed(frame[column.name].to_frame()).to_series())

    def _measures(self, columns: list[pl.Series]) -> dict[str, pl.Series]:
        """Read the text among these columns of numbers and dates, by the rules for a file."""
        values, doubtful = {}, {}
        for series in columns:
            spelling, dtype = self.spellings.get(series.name), series.dtype
            if not (spelling and needs_tally(spelling)):
                continue
            if isinstance(dtype, pl.Datetime) and spelling.zoned == (dtype.time_zone is None):
                raise mixed_zones(series.name, spelling.zoned)
            if dtype in (pl.String, pl.Categorical, pl.Enum):
                values[series.name] = spelling.read_plain(series := as_text(series))
                if values[series.name].null_count() > series.null_count():
                    doubtful[series.name] = series
        if doubtful:
            plan = {name: self.spellings[name] for name in doubtful}
            spellings = survey(pl.LazyFrame(doubtful), plan, ReadSettings())
            values |= {name: spellings[name].read(series) for name, series in doubtful.items()}
        return values

    @cached_property
    def _reported_absent(self) -> set[str]:
        return set()

    @cached_property
    def slots(self) -> list[tuple[Column, int, int]]:
        """Each column that gives numbers, and where they start and end."""
        ends = np.cumsum([column.width for column in self.columns]).tolist()
        return [
            (c, end - c.width, end) for c, end in zip(self.columns, ends, strict=True) if c.width
        ]


def infer_schema(
    table: pl.LazyFrame,
    data: DataSettings,
    read: ReadSettings | None = None,
    spellings: Mapping[str, Spelling] | None = None,
) -> Schema:
    """Describe a table. `spellings` are those by which its file has already been read."""
    names = table.collect_schema().names()
    check_width(len(names))
    check_names(names, data)
    kinds, spellings = chosen_kinds(data), dict(spellings or {})
    unread = {n: kinds.get(n) for n in names if n not in spellings and n != data.target}
    spellings |= survey(table, unread, read := read or ReadSettings())
    roles = _roles(data)
    if data.target:
        kinds[data.target] = "ignored"
    if data.weight or data.exposure:
        table = table.filter(counts(data))
    columns = infer_columns(table, spellings, kinds, roles, data.target)
    if read.missing:
        columns = [c if c.kind == "id" else c.with_missing(read.missing) for c in columns]
    target, position = None, 0
    if data.target:
        position = names.index(data.target)
        spelling = spellings.get(data.target, Spelling(type="verbatim", missing=read.missing))
        target = columns.pop(position).model_copy(update={"spelling": spelling})
    schema = Schema(
        columns=tuple(columns),
        target=target,
        target_position=position,
        missing_codes=data.missing_codes or (),
    )
    if not schema.inputs:
        raise InputError(
            "The table has no column to learn from: each is the target, an id, empty or ignored. "
            "data.kinds makes a column a feature."
        )
    return schema


def chosen_kinds(data: DataSettings) -> dict[str, Kind]:
    """The kinds that the settings give or imply."""
    kinds: dict[str, Kind] = {**data.kinds, **dict.fromkeys(data.ignore, "ignored")}
    implied: dict[str | None, Kind] = {data.key: "id", data.group: "id"}
    implied |= {data.weight: "number", data.exposure: "number"}
    return kinds | {name: kind for name, kind in implied.items() if name}


def named_columns(data: DataSettings) -> dict[str, list[str]]:
    """The columns that each setting names."""
    single = {role: getattr(data, role) for role in ("target", *ROLES)}
    named = {role: [name] for role, name in single.items() if name is not None}
    return named | {"ignore": list(data.ignore), "kinds": list(data.kinds)}


def check_names(names: list[str], data: DataSettings) -> None:
    for setting, columns in named_columns(data).items():
        require(names, columns, f"data.{setting}")
        if setting not in ("target", "kinds") and data.target in columns:
            raise InputError(
                f"Column {data.target!r} is the target, so it cannot be data.{setting}."
            )


def time_values(series: pl.Series) -> np.ndarray:
    """Numbers as they are, dates in seconds. Every row must have one."""
    if not (series.dtype.is_numeric() or series.dtype.is_temporal()):
        cells = as_text(series).to_frame()
        spellings = survey(cells.lazy(), {series.name: None}, ReadSettings())
        series = typed(cells, spellings).to_series()
    if series.dtype in (pl.String, pl.Boolean) and series.null_count() < len(series):
        raise InputError(
            f"The time column {series.name!r} must hold dates or numbers, "
            f"not {series.first(ignore_nulls=True)!r:.60}."
        )
    values = as_floats(series)
    if not np.isfinite(values).all():
        raise InputError(f"Every row needs a time, but column {series.name!r} has gaps.")
    return values


def _roles(data: DataSettings) -> dict[str, Role]:
    return {getattr(data, role): role for role in ROLES if getattr(data, role)}


def counts(data: DataSettings) -> pl.Expr:
    """Whether a row counts: one of weight 0, or with no exposure, is in no statistic."""
    named = pl.selectors.by_name(*filter(None, (data.weight, data.exposure)))
    is_zero = (named.cast(pl.Float64, strict=False) == 0).fill_null(False)
    return ~pl.any_horizontal(pl.repeat(False, pl.len()), is_zero)
