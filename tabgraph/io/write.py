"""Writing predictions: streamed, atomic, and never over an input."""

import gzip
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet

from tabgraph.errors import InputError
from tabgraph.files import atomic

TEXT_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")
ARROW_SUFFIXES = (".parquet", ".arrow", ".feather")
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_HARMLESS = r"^([+-]?([0-9]+([.,][0-9]*)*|\.[0-9]+)([eE][+-]?[0-9]+)?%?|[+-]+)$"


def write_table(frames: Iterable[pl.DataFrame], out: Path, inputs: Sequence[Path]) -> None:
    """Write frames of the same columns as one file, in the format that its suffix names."""
    check_output(out, inputs)
    frames = iter(frames)
    first = next(frames, pl.DataFrame())
    nested = [
        name for name, type_ in first.schema.items() if type_.is_nested() or type_ == pl.Binary
    ]
    if nested and _suffix(out) in (".csv", ".tsv"):
        raise InputError(
            f"A CSV or TSV file cannot hold the lists or bytes of column {nested[0]!r}: "
            "write .parquet instead."
        )
    with atomic(out) as draft:
        write = _write_arrow if _suffix(out) in ARROW_SUFFIXES else _write_text
        write(first, frames, draft)


def check_output(out: Path, inputs: Sequence[Path]) -> None:
    """Refuse a destination before any work is done. `inputs` are files, folders or globs."""
    if out.is_dir():
        raise InputError(f"The output {str(out)!r} is a folder; name a file.")
    if _suffix(out) not in TEXT_SUFFIXES + ARROW_SUFFIXES:
        raise InputError(
            f"The output's name must end in one of {', '.join(TEXT_SUFFIXES + ARROW_SUFFIXES)}, "
            f"not {out.name!r}."
        )
    place = out.resolve()
    for source in map(Path, inputs):
        if source.exists():
            clash = place.is_relative_to(source.resolve()) or (
                out.exists() and out.samefile(source)
            )
        else:
            clash = place.match(str(source.resolve()))
        if clash:
            raise InputError(
                f"The output {str(out)!r} would overwrite or join the input {str(source)!r}; "
                "choose another place."
            )


def spreadsheet_safe(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before each text or name that a spreadsheet would run as a formula."""
    text = pl.selectors.string(include_categorical=True) | pl.selectors.enum()
    cell = text.cast(pl.String)
    runs = cell.str.contains(_FORMULA) & ~cell.str.contains(_HARMLESS)
    frame = frame.with_columns(pl.when(runs).then("'" + cell).otherwise(cell).name.keep())
    risky = (n for n in frame.columns if re.match(_FORMULA, n) and not re.match(_HARMLESS, n))
    return frame.rename({name: f"'{name}" for name in risky})


def _suffix(path: Path) -> str:
    inner = Path(path.stem).suffix.lower()
    return inner if path.suffix.lower() == ".gz" and inner in TEXT_SUFFIXES else path.suffix.lower()


def _write_text(first: pl.DataFrame, rest: Iterator[pl.DataFrame], path: Path) -> None:
    suffix = _suffix(path)
    opener = partial(gzip.open, compresslevel=3) if path.suffix.lower() == ".gz" else open
    with opener(path, "wb") as file:
        for frame in chain([first], rest):
            if suffix in (".csv", ".tsv"):
                separator = "\t" if suffix == ".tsv" else ","
                header = not file.tell()
                text = spreadsheet_safe(frame).write_csv(separator=separator, include_header=header)
            else:
                text = frame.write_ndjson()
            file.write(text.encode())


def _write_arrow(first: pl.DataFrame, rest: Iterator[pl.DataFrame], path: Path) -> None:
    # An Arrow file allows one dictionary for a column, and each frame would bring its own.
    tables = (f.cast({pl.Categorical: pl.String}).to_arrow() for f in chain([first], rest))
    head = next(tables)
    opener = pa.parquet.ParquetWriter if _suffix(path) == ".parquet" else pa.ipc.new_file
    with opener(path, head.schema) as writer:
        for table in chain([head], tables):
            writer.write_table(table.cast(head.schema))
