"""The one path from the parts of a table to typed rows: name, survey, then type, batch by batch."""

import logging
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from tabgraph.config.data import DataSettings
from tabgraph.config.read import ReadSettings
from tabgraph.data.names import listed, respellings
from tabgraph.data.schema import Schema, check_names, chosen_kinds, named_columns
from tabgraph.data.values.rules import Wish, choose_spellings
from tabgraph.data.values.spelling import Spelling
from tabgraph.data.values.survey import Survey
from tabgraph.data.values.text import VALUE, CellError, apply, as_text
from tabgraph.errors import InputError
from tabgraph.io.files import reading
from tabgraph.io.formats.choice import local_files, open_part, table_formats
from tabgraph.io.formats.part import Batch, Part
from tabgraph.io.totals import Totals

logger = logging.getLogger(__name__)


class Table:
    """A file, a folder or a glob. With a `schema`, it is named and spelt as in training."""

    def __init__(
        self, path: str | Path, settings: ReadSettings, data: DataSettings, schema: Schema | None
    ) -> None:
        self.settings = settings
        root, files = local_files(path)
        formats = table_formats(root, files)
        self.parts = [open_part(file, formats[file], settings, schema) for file in formats]
        self._folders = {part: _folder_values(part, root) for part in self.parts}
        self._names = _matched_names(self.parts, self._folders, data, schema)
        # For each column, its type in each part that has it.
        self._types = defaultdict[str, dict[Part, pl.DataType]](dict)
        for part, names in self._names.items():
            types = [*part.types.values(), *[pl.String()] * len(self._folders[part])]
            for name, dtype in zip(names, types, strict=True):
                self._types[name][part] = dtype
        self._plan = self._planned(data, schema)
        self._ids = set(schema.carried if schema else [data.key, data.group])

    def read(self, scratch: Path | None) -> tuple[pl.LazyFrame, dict[str, Spelling]]:
        """The rows, and the spellings of their text. They wait in `scratch`, or else in memory."""
        survey, kept = Survey(self._plan, self.settings), dict[Part, list[Batch]]()

        def add_batches() -> None:
            for part in self.parts if self._plan else ():
                added = (replace(b, cells=survey.add(b.cells)) for b in self._batches(part, survey))
                kept[part] = [batch for batch in added if not scratch]

        with self._locating():
            hint = any(part.comma_locale for part in self.parts)
            tallies = survey.run(add_batches)
            spellings = choose_spellings(tallies, self._plan, self.settings, comma_locale=hint)
            dtypes = {name: self._dtype(name, spellings.get(name)) for name in self._types}

            def frames() -> Iterator[pl.DataFrame]:
                yield pl.DataFrame(schema=dtypes)
                for part in self.parts:
                    totals = Totals(part.file)
                    for batch in kept.pop(part, None) or self._batches(part, survey):
                        yield (rows := self._typed(part, batch, spellings, dtypes))
                        if batch.lines is not None and self.settings.check_totals:
                            totals.add(rows, batch.lines)
                    totals.check()

            rows = _gathered(frames(), scratch)
        self._report()
        return rows, spellings

    def _planned(self, data: DataSettings, schema: Schema | None) -> dict[str, Wish]:
        """The columns to read from text. In a format with types, that is only as a model asks."""
        saved: dict[str, Wish] = {**schema.spellings} if schema else {**chosen_kinds(data)}
        target = schema.target if schema else None
        plan = {}
        for name, types in self._types.items():
            texts = [part for part, dtype in types.items() if dtype == pl.String]
            untyped = any(not part.has_types or name in self._folders[part] for part in texts)
            mixed = texts and not set(types.values()) <= {pl.String(), pl.Null()}
            if untyped or mixed or (texts and schema and name in saved):
                plan[name] = saved.get(name, "id" if schema else None)
        if target and target.name in plan:
            plan[target.name] = target.spelling.widened()
        return plan

    def _batches(self, part: Part, survey: Survey | None = None) -> Iterator[Batch]:
        """A part's cells under the table's names, with the columns that its folders give."""
        names, values = self._names[part], self._folders[part].values()
        numbers, own = survey.number_types if survey else {}, names[: len(part.types)]
        with reading(part.file):
            for batch in part.batches(lambda: [numbers.get(name) for name in own]):
                height = len(batch.cells)
                given = (pl.repeat(value, height, dtype=pl.String, eager=True) for value in values)
                columns = zip(names, (*batch.cells.get_columns(), *given), strict=True)
                yield replace(batch, cells=pl.DataFrame(dict(columns)))

    def _dtype(self, name: str, spelling: Spelling | None) -> pl.DataType:
        """One type for all parts. A part in which the column is empty has no say."""
        types = {
            part: spelling.dtype if spelling and dtype == pl.String else dtype
            for part, dtype in self._types[name].items()
        }
        if len(set(types.values())) > 1:
            unfilled = pl.String if spelling and spelling.type == "empty" else pl.Null
            parts = [part for part in types if types[part] != unfilled]
            filled = [p for p in parts if any(b.cells[name].count() for b in self._batches(p))]
            types = {part: types[part] for part in filled} or types
        (first, dtype), *others = {d: (part, d) for part, d in types.items()}.values()
        for part, other in others:
            if (common := _common_type(dtype, other)) is None:
                raise InputError(
                    f"Column {name!r} holds {types[first]} in {str(first.file)!r}, but {other} in "
                    f"{str(part.file)!r}. Save the parts with one type."
                )
            dtype = common
        return dtype

    def _typed(
        self, part: Part, batch: Batch, spellings: dict[str, Spelling], dtypes: dict[str, Any]
    ) -> pl.DataFrame:
        columns = {column.name: column for column in batch.cells.get_columns()}
        for name, dtype in dtypes.items():
            column = columns[name] if name in columns else pl.Series([None] * len(batch.cells))
            spelling = spellings.get(name) if self._types[name].get(part) == pl.String else None
            if spelling and column.dtype == pl.String:
                as_it_is = batch.tidy and spelling.is_words and not spelling.missing
                column = column if as_it_is else spelling.read(column)
            elif self.settings.missing and not spelling and name not in self._ids:
                column = _without(column, self.settings.missing)
            if column.dtype != dtype and not column.count():
                column = pl.repeat(None, len(column), dtype=dtype, eager=True)
            elif column.dtype != dtype:
                column = as_text(column) if dtype == pl.String else column.cast(dtype)
            columns[name] = column
        return pl.DataFrame({name: columns[name] for name in dtypes})

    def _report(self) -> None:
        lacking = defaultdict(list)
        for part in self.parts:
            for what, lines in part.left_out.items():
                if lines:
                    where = listed(sorted(lines))
                    logger.warning("%r: left out %s, on line %s.", str(part.file), what, where)
            if absent := tuple(name for name, types in self._types.items() if part not in types):
                lacking[absent].append(str(part.file))
        for names, files in lacking.items():
            absence = listed(names), listed(files[::-1], 1, longest=None)
            logger.warning("Column %s is absent from %s: its cells there are missing.", *absence)

    @contextmanager
    def _locating(self) -> Iterator[None]:
        """Add the file and line to a complaint about a cell."""
        try:
            yield
        except CellError as error:
            for part, dtype in self._types[error.column].items():
                for batch in self._batches(part) if dtype == pl.String else ():
                    found = apply(VALUE.str.strip_chars() == error.value, batch.cells[error.column])
                    if found.any():
                        row = found.alias("").arg_true()[0]
                        line = "" if batch.lines is None else f", line {batch.lines[row]}"
                        raise InputError(f"{str(part.file)!r}{line}: {error}") from None
            raise


def _folder_values(part: Part, root: Path) -> dict[str, str | None]:
    """The columns that a part keeps in the names of its folders, as in city=Paris/."""
    folders = part.file.relative_to(root).parts[:-1]
    pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
    values = {name: value for name, value in pairs if name not in part.types}
    return {name: None if v == "__HIVE_DEFAULT_PARTITION__" else v for name, v in values.items()}


def _matched_names(
    parts: list[Part],
    folders: Mapping[Part, Mapping[str, object]],
    data: DataSettings,
    schema: Schema | None,
) -> dict[Part, list[str]]:
    """Each part's names, spelt as in earlier parts, and as in the schema or the settings."""
    known, named = dict[str, None](), {}
    for part in parts:
        renames = respellings(names := [*part.types, *folders[part]], known)
        named[part] = [renames.get(name, name) for name in names]
        if known and known.keys().isdisjoint(named[part][: len(part.types)]):
            files = listed([str(parts[0].file), str(part.file)], longest=None)
            raise InputError(f"{files} are no parts of one table: they have no column in common.")
        known |= dict.fromkeys(named[part])
    if schema:
        renames = schema.renames(list(known))
    else:
        wanted = (name for names in named_columns(data).values() for name in names)
        renames = respellings(list(known), wanted)
        check_names([renames.get(name, name) for name in known], data)
    return {part: [renames.get(name, name) for name in names] for part, names in named.items()}


def _common_type(a: pl.DataType, b: pl.DataType) -> pl.DataType | None:
    """The type that holds the values of both, or None if they mean different things."""
    if a.is_numeric() and b.is_numeric():
        frames = [pl.DataFrame(schema={"": dtype}) for dtype in (a, b)]
        return pl.concat(frames, how="vertical_relaxed").dtypes[0]
    if a in (pl.Date, pl.Datetime) and b in (pl.Date, pl.Datetime):
        zoned = {bool(d.time_zone) for d in (a, b) if isinstance(d, pl.Datetime)}
        return pl.Datetime("us", "UTC" if zoned.pop() else None) if len(zoned) == 1 else None
    if a.is_nested() or b.is_nested():
        return a if a.base_type() == b.base_type() else None
    is_text = {a.base_type(), b.base_type()} & {pl.String, pl.Categorical, pl.Enum}
    return pl.String() if is_text else None


def _without(column: pl.Series, words: tuple[str, ...]) -> pl.Series:
    """A column that has a type, less the values that read.missing lists."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        return column
    return apply(pl.when(~pl.lit(as_text(column)).is_in(words)).then(VALUE), column)


def _gathered(frames: Iterator[pl.DataFrame], scratch: Path | None) -> pl.LazyFrame:
    if not scratch:
        return pl.concat(frames).lazy()
    scratch.mkdir(parents=True, exist_ok=True)
    folder, files = tempfile.mkdtemp(dir=scratch), list[Path]()
    for frame in frames:
        files.append(Path(folder, f"{len(files)}.arrow"))
        frame.write_ipc(files[-1], compression="lz4")
    return pl.scan_ipc(files, glob=False, hive_partitioning=False)
