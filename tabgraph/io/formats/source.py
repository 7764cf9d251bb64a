"""The files of one table, joined and typed by the quickest way that reads them rightly."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from tabgraph.config.data import DataSettings
from tabgraph.config.read import ReadSettings
from tabgraph.data.names import check_width, listed, respellings
from tabgraph.data.schema import Schema, check_names, chosen_kinds, named_columns
from tabgraph.data.values.spelling import CellError, Spelling, typed, typed_lazily
from tabgraph.data.values.survey import Plan, survey
from tabgraph.data.values.tally import batches
from tabgraph.errors import InputError
from tabgraph.io.formats import typed as formats
from tabgraph.io.formats.delimited import Delimited
from tabgraph.io.formats.files import DAMAGE, format_of, open_bytes, reading, table_files
from tabgraph.io.formats.grid import Grid
from tabgraph.io.formats.large import IrregularError, LargeFile, check_no_codes, number_types

LARGE_BYTES = 8_000_000
_WITH_TYPES = {
    **dict.fromkeys((".parquet", ".pq"), formats.scan_parquet),
    **dict.fromkeys((".arrow", ".feather", ".ipc"), formats.scan_arrow),
    ".arff": formats.scan_arff,
}
_JSON = (".json", ".jsonl", ".ndjson")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_SIGNATURES = {b"PAR1": ".parquet", b"ARRO": ".arrow", b"PK\x03\x04": ".xlsx"}

logger = logging.getLogger(__name__)

Typed = tuple[pl.LazyFrame, dict[str, Spelling]]


@dataclass
class Source:
    path: str | Path
    settings: ReadSettings
    data: DataSettings
    schema: Schema | None = None
    _grids: dict[Path, Grid] = field(default_factory=dict)

    def read(self, eager: bool = False) -> Typed:
        """The rows, and the spellings by which their text was read."""
        files = {file: _format(file) for file in table_files(self.path)}
        large = sum(file.stat().st_size for file in files) > LARGE_BYTES
        delimited = not set(files.values()) & {*_WITH_TYPES, *_JSON, *_WORKBOOKS}
        if large and delimited and not any(map(self._folder_values, files)):
            with suppress(IrregularError, UnicodeError, *DAMAGE), self._locating():
                return self._read_regular(list(files), eager)
        parts = {file: self._cells(file, suffix) for file, suffix in files.items()}
        cells = self._named(_joined(parts))
        with reading(Path(self.path)), self._locating():
            if set(files.values()) <= set(_WITH_TYPES):
                return (cells.collect().lazy() if eager else cells), {}
            return self._typed(cells, eager or not large)

    def _cells(self, file: Path, suffix: str) -> pl.LazyFrame:
        with reading(file):
            if suffix in _WITH_TYPES or suffix in _JSON:
                cells = _WITH_TYPES.get(suffix, formats.scan_json)(file, self.settings)
                check_width(len(cells.collect_schema()))
            else:
                if suffix in _WORKBOOKS:
                    rows = list(formats.sheet_rows(file, self.settings)).__iter__
                else:
                    rows = Delimited.sniff(file, self.settings).rows
                self._grids[file] = Grid.open(file, rows, self.settings, self.schema)
                cells = self._grids[file].cells()
        names = cells.collect_schema()
        added = {name: value for name, value in self._folder_values(file) if name not in names}
        return cells.with_columns(pl.lit(v, pl.String).alias(name) for name, v in added.items())

    def _folder_values(self, file: Path) -> list[tuple[str, str | None]]:
        """The columns that a partition keeps in the names of its folders, as in city=Paris/."""
        root = Path(self.path).expanduser()
        folders = file.parent.relative_to(root).parts if root.is_dir() else ()
        pairs = (unquote(folder).split("=", 1) for folder in folders if "=" in folder)
        return [(name, None if v == "__HIVE_DEFAULT_PARTITION__" else v) for name, v in pairs]

    def _read_regular(self, files: list[Path], eager: bool) -> Typed:
        """Trust the first rows' types while they hold; if they fail, survey every cell."""
        parts = []
        for file in files:
            text = Delimited.sniff(file, self.settings, whole=False)
            self._grids[file] = Grid.open(file, text.rows, self.settings, self.schema)
            parts.append(LargeFile(text, self._grids[file]))
        names = parts[0].grid.layout.names
        if any(part.grid.layout.names != names for part in parts):
            raise IrregularError
        head, *_ = [part.head() for part in parts]
        renames = self._renames(names)
        try:
            result = self._read_by_head(parts, head, renames, eager)
        except (CellError, pl.exceptions.PolarsError):
            for part in parts:
                for _ in part.checked({}):
                    pass
            result = self._typed(pl.concat(part.cells({}) for part in parts).rename(renames), eager)
        for part in parts:
            part.grid.report("the title", part.grid.layout.title)
        return result

    def _read_by_head(
        self, parts: list[LargeFile], head: pl.DataFrame, renames: dict[str, str], eager: bool
    ) -> Typed:
        spellings = self._survey(head.lazy().rename(renames))
        plan = self._plan(list(spellings))
        # Keys stay text until they are checked: polars would read 007 as 7.
        measures = {
            name: spellings[renamed]
            for name in head.columns
            if plan[renamed := renames.get(name, name)] not in ("id", "code")
        }
        types, kept = number_types(head, measures), []
        for part in parts:
            for batch in part.checked(types, whole=eager):
                check_no_codes(batch := batch.rename(renames), spellings)
                rows = typed(batch, spellings, spaced=part.marks.stray_spaces)
                if eager:
                    kept.append(rows)
        if eager:
            return pl.concat(kept).lazy(), spellings
        cells = pl.concat(part.cells(types) for part in parts).rename(renames)
        return typed_lazily(cells, spellings), spellings

    def _typed(self, cells: pl.LazyFrame, eager: bool) -> Typed:
        spellings = self._survey(cells)
        if eager:
            return typed(cells.collect(), spellings).lazy(), spellings
        for batch in batches(cells):  # a type that was given, not found, may not fit
            typed(batch, spellings)
        return typed_lazily(cells, spellings), spellings

    def _survey(self, cells: pl.LazyFrame) -> dict[str, Spelling]:
        return survey(cells, self._plan(cells.collect_schema().names()), self.settings)

    def _plan(self, names: list[str]) -> Plan:
        if self.schema is None:
            kinds = chosen_kinds(self.data)
            return {name: kinds.get(name) for name in names}
        saved = dict(self.schema.spellings)
        if target := self.schema.target:
            saved[target.name] = target.spelling.widened()
        if missing := self.settings.missing:
            saved = {name: s.model_copy(update={"missing": missing}) for name, s in saved.items()}
        return {name: saved.get(name, "id") for name in names}

    def _named(self, cells: pl.LazyFrame) -> pl.LazyFrame:
        return cells.rename(self._renames(cells.collect_schema().names()))

    def _renames(self, names: list[str]) -> dict[str, str]:
        """Spell the names as the schema or the settings do."""
        if self.schema:
            return self.schema.renames(names)
        renames = respellings(
            names, (n for some in named_columns(self.data).values() for n in some)
        )
        check_names([renames.get(name, name) for name in names], self.data)
        return renames

    @contextmanager
    def _locating(self) -> Iterator[None]:
        """Add the file and line to a complaint about a cell."""
        try:
            yield
        except CellError as error:
            for file, grid in self._grids.items():
                names = grid.layout.names
                name = next(iter(respellings(names, [error.column])), error.column)
                if name in names and (line := grid.line_of(names.index(name), error.value)):
                    raise InputError(f"{str(file)!r}, line {line}: {error}") from None
            raise InputError(f"{str(self.path)!r}: {error}") from None


def _format(file: Path) -> str:
    """By suffix, except that a binary format is known by its first bytes under any name."""
    with reading(file), open_bytes(file) as stream:
        start = stream.read(4)
    if not start:
        raise InputError(f"{str(file)!r}: It is empty.")
    return _SIGNATURES.get(start, format_of(file))


def _joined(parts: dict[Path, pl.LazyFrame]) -> pl.LazyFrame:
    """The parts as one table. The cells of a column that a part lacks are missing."""
    names, aligned = list[str](), dict[Path, pl.LazyFrame]()
    for file, part in parts.items():
        aligned[file] = part.rename(respellings(part.collect_schema().names(), names))
        names = list(dict.fromkeys([*names, *aligned[file].collect_schema()]))
    lacking = defaultdict(list)
    for file, part in aligned.items():
        if absent := set(names).difference(part.collect_schema()):
            lacking[tuple(sorted(absent))].append(str(file))
    for columns, files in lacking.items():
        others = f" and {len(files) - 1:,} more" if files[1:] else ""
        logger.warning(
            "Column %s is absent from %r%s: its cells there are missing.",
            *(listed(columns), files[-1], others),
        )
    return pl.concat(aligned.values(), how="diagonal_relaxed")
