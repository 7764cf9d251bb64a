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
from fsspec.utils import glob_translate

from tabgraph.errors import InputError
from tabgraph.files import atomic
from tabgraph.io import s3
from tabgraph.io.files import glob_of

TEXT_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")
ARROW_SUFFIXES = (".parquet", ".arrow", ".feather")
_TEXT = pl.selectors.string(include_categorical=True) | pl.selectors.enum()
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_HARMLESS = r"^([+-]?([0-9]+([.,][0-9]*)*|\.[0-9]+)([eE][+-]?[0-9]+)?%?|[+-]+)$"


def write_table(
    frames: Iterable[pl.DataFrame], out: Path | str, inputs: Sequence[Path | str]
) -> None:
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
    with s3.uploaded(str(out)) if _is_s3(out) else atomic(Path(out)) as draft:
        write = _write_arrow if _suffix(out) in ARROW_SUFFIXES else _write_text
        write(first, frames, draft)


def check_output(out: Path | str, inputs: Sequence[Path | str]) -> None:
    """Refuse a destination before any work is done. `inputs` are files, folders or globs."""
    if re.match(r"\w\w+:/", str(out)) and not _is_s3(out):
        raise InputError("The output must be a file's path, or a URL such as s3://bucket/out.csv.")
    if Path(out).is_dir():
        raise InputError(f"The output {str(out)!r} is a folder; name a file.")
    if _suffix(out) not in TEXT_SUFFIXES + ARROW_SUFFIXES:
        raise InputError(
            f"The output's name must end in one of {', '.join(TEXT_SUFFIXES + ARROW_SUFFIXES)}, "
            f"not {Path(out).name!r}."
        )
    place = Path(out).resolve()
    for source in inputs:
        pattern = Path(source).expanduser().resolve()
        same = place.exists() and pattern.exists() and place.samefile(pattern)
        matched = re.match(glob_translate(glob_of(str(pattern))), str(place))
        if same or matched or place.is_relative_to(pattern):
            raise InputError(
                f"The output {str(out)!r} would overwrite or join the input {str(source)!r}; "
                "choose another place."
            )


def check_ids(ids: pl.LazyFrame, out: Path | str) -> None:
    """Refuse to write ids that the guard against formulas would change."""
    if _suffix(out) not in (".csv", ".tsv"):
        return
    texts = ids.select(_TEXT.cast(pl.String))
    for first in texts.select(_TEXT.filter(_is_formula(_TEXT)).first()).collect():
        if first.item() is not None:
            raise InputError(
                f"The id {first.item()!r:.40} in column {first.name!r} would run as a formula in a "
                "spreadsheet. Write .parquet or .jsonl, which keep it as it is, or allow an "
                "apostrophe before it with --escape-ids (scoring.escape_ids on a schedule)."
            )


def spreadsheet_safe(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before each text or name that a spreadsheet would run as a formula."""
    cell = _TEXT.cast(pl.String)
    frame = frame.with_columns(
        pl.when(_is_formula(cell)).then("'" + cell).otherwise(cell).name.keep()
    )
    risky = (n for n in frame.columns if re.match(_FORMULA, n) and not re.match(_HARMLESS, n))
    return frame.rename({name: f"'{name}" for name in risky})


def _is_formula(text: pl.Expr) -> pl.Expr:
    return text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)


def _is_s3(out: Path | str) -> bool:
    return bool(re.fullmatch(r"s3://[^/@]+/.*[^/]", str(out)))


def _suffix(out: Path | str) -> str:
    inner, outer = Path(Path(out).stem).suffix.lower(), Path(out).suffix.lower()
    return inner if outer == ".gz" and inner in TEXT_SUFFIXES else outer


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
