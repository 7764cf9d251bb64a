"""Finding the files of a table, and opening them as bytes or text."""

import bz2
import glob
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

import chardet
import polars as pl
import pyarrow as pa

from tabgraph.errors import InputError

# Other code pages cannot be told from these by the few letters that a table has in them.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
TABLE_SUFFIXES = {
    *(".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".arff", ".json", ".jsonl", ".ndjson"),
    *(".parquet", ".pq", ".arrow", ".feather", ".ipc", ".xlsx", ".xlsm", ".xls", ".ods"),
}
DAMAGE = (
    *(OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile),
    *(pl.exceptions.PolarsError, pa.ArrowException),
)


def table_files(path: str | Path) -> list[Path]:
    """The files behind a file, a folder or a glob, sorted."""
    path = Path(path).expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():
        files = [file for file in path.rglob("*") if _is_partition(file, path)]
        files = [file for file in files if format_of(file) in TABLE_SUFFIXES] or files
    else:
        matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        files = [file for file in matches if file.is_file() and file.name != "_SUCCESS"]
    if not files:
        problem = "has no table in it" if path.is_dir() else "is no file or folder"
        raise InputError(f"{str(path)!r} {problem}.")
    return sorted(files)


def format_of(file: Path) -> str:
    """The suffix, under that of any compression."""
    return (Path(file.stem) if file.suffix.lower() in _OPENERS else file).suffix.lower()


def is_compressed(file: Path) -> bool:
    return file.suffix.lower() in _OPENERS


def open_bytes(file: Path) -> IO[bytes]:
    return _OPENERS[file.suffix.lower()](file) if is_compressed(file) else file.open("rb")


def open_text(file: Path, encoding: str) -> IO[str]:
    return io.TextIOWrapper(open_bytes(file), encoding, newline="")


def encoding_of(file: Path, whole: bool = True) -> str:
    """Judged on the first block, or on the first in the `whole` file that is not ASCII."""
    with open_bytes(file) as stream:
        blocks = iter(lambda: stream.read(1 << 16) + stream.readline(1 << 16), b"")
        telling = (b for b in islice(blocks, None if whole else 1) if not b.isascii() or 0 in b)
        sample = next(telling, b"")
    return chardet.detect(sample, include_encodings=ENCODINGS)["encoding"] or "utf-8"


@contextmanager
def reading(file: Path) -> Iterator[None]:
    """Turn a library's complaint about a file into one line that names it."""
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"{str(file)!r} is not text in one known encoding; name its own in read.encoding."
        ) from None
    except DAMAGE as error:
        raise damaged(file, error) from None


def damaged(file: Path, error: Exception) -> InputError:
    cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
    return InputError(f"{str(file)!r} cannot be read, and may be damaged or cut short: {cause}.")


def _is_partition(file: Path, folder: Path) -> bool:
    """Not a marker such as _SUCCESS, a hidden or lock file, or the folder's own notes."""
    hidden = any(part.startswith((".", "_", "~$")) for part in file.relative_to(folder).parts)
    return file.is_file() and not hidden and file.stem.upper() not in ("README", "LICENSE")


def _open_zip(file: Path) -> IO[bytes]:
    with zipfile.ZipFile(file) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise InputError(f"{str(file)!r} holds {len(names)} files, not one; unpack it first.")
        return archive.open(names[0])


_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: io.BufferedReader(pa.input_stream(file, compression="zstd")),
    ".zip": _open_zip,
}
