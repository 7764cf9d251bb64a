"""Finding the files of a table, here or in an object store, and opening them."""

import codecs
import errno
import io
import logging
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

import chardet
import polars as pl
import pyarrow as pa
from fsspec import AbstractFileSystem
from fsspec.compression import compr, zstd
from fsspec.utils import infer_compression

from tabgraph.errors import InputError

DELTA_LOG = "_delta_log"
FIRST_BLOCK, LARGEST_BLOCK = 1 << 16, 1 << 24
LONGEST_LINE = 16_000_000
_DAMAGE = (
    *(OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, zstd.ZstdError),
    *(pl.exceptions.PolarsError, pa.ArrowException),
)
logger = logging.getLogger(__name__)


def find_files(store: AbstractFileSystem, path: str) -> tuple[str, list[str]]:
    """The folder that a file, a folder or a glob starts from, and its files that are not hidden."""
    path = path.rstrip("/")
    try:
        if store.info(path)["type"] == "file":
            return path.rpartition("/")[0], [path]
        root, found = path, [f for f in store.find(path, on_error="raise") if f != path]
        if any(file.startswith(f"{root}/{DELTA_LOG}/") for file in found):
            return root, found
    except FileNotFoundError, NotADirectoryError:
        root = re.split(r"[*?\[]", path)[0].rpartition("/")[0]
        path = glob_of(path)
        is_glob = re.search(r"[*?\[]", path) and store.exists(root)
        matches = store.glob(path, detail=True, on_error="raise") if is_glob else {}
        found = [name for name, about in matches.items() if about["type"] == "file"]
        if not _visible(found, root, path):
            found = [file for name in matches for file in store.find(name, on_error="raise")]
    above = re.sub(r"(/[^/]+=[^/]*)+$", "", root)
    logs = (re.search(rf"/({DELTA_LOG}|\.hoodie)/|/metadata/.*metadata\.json$", f) for f in found)
    if any(logs) or (found and above != path and store.exists(f"{above}/{DELTA_LOG}")):
        raise InputError(
            f"{path!r} has files of a Delta, Hudi or Iceberg table, which keep deleted rows. "
            "Name a Delta table by its own folder, and export the others as Parquet."
        )
    return root, _visible(found, root, path)


def glob_of(path: str) -> str:
    """As in a shell, two stars that are not a whole step of the path are one."""
    return re.sub(r"(?<!/)\*\*+|\*\*+(?!/|$)", "*", path)


def _visible(files: Iterable[str], root: str, pattern: str) -> list[str]:
    """Not markers such as _SUCCESS, drafts, lock files or notes, unless the glob asks for them."""
    asked = {step[:1] for step in pattern[len(root) :].split("/") if "=" not in step}
    marks = tuple(mark for mark in (".", "_", "~$") if mark not in asked)

    def is_hidden(file: PurePosixPath) -> bool:
        folders = [folder for folder in file.parent.parts if "=" not in folder]
        hidden = any(step.startswith(marks) for step in (*folders, file.name))
        return hidden or file.stem.upper() in ("README", "LICENSE")

    return [file for file in files if not is_hidden(PurePosixPath(file[len(root) :]))]


def suffix_of(file: Path) -> str:
    """The suffix, under that of any compression."""
    return (Path(file.stem) if infer_compression(file.name) else file).suffix.lower()


@contextmanager
def open_bytes(file: Path) -> Iterator[IO[bytes]]:
    if (compression := infer_compression(file.name)) == "zip":
        with zipfile.ZipFile(file) as archive:
            names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
            if len(names) != 1:
                raise InputError(f"{str(file)!r} holds {len(names)} files, not one; unpack it.")
            yield archive.open(names[0])
    else:
        with file.open("rb") as raw:
            yield compr[compression](raw, mode="rb")


def path_or_bytes(file: Path) -> Path | bytes:
    """What a library that cannot decompress is given."""
    with open_bytes(file) as stream:
        return stream.read() if infer_compression(file.name) else file


class Text:
    """A text file in any encoding."""

    def __init__(self, file: Path, encoding: str | None) -> None:
        self.file, self.encoding = file, encoding

    def blocks(self) -> Iterator[bytes]:
        """The text as UTF-8, in blocks of whole lines."""
        decoder, rest, size = None, b"", FIRST_BLOCK
        with open_bytes(self.file) as stream:
            while (data := _read_to_line_end(stream, size)) or rest:
                if not self.encoding and (not data.isascii() or 0 in data[:100]):
                    self.encoding = self._detect(data)
                if self.encoding and not codecs.lookup(self.encoding).name.startswith("utf-8"):
                    decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                    data = decoder.decode(data, final=not data).encode()
                text = (rest + data).removeprefix(codecs.BOM_UTF8)
                end = (text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1) if data else len(text)
                rest, size = text[end:], min(16 * size, LARGEST_BLOCK)
                if len(rest) > LONGEST_LINE:
                    raise InputError(
                        f"{str(self.file)!r} has a line of over {LONGEST_LINE:,} bytes."
                    )
                if end:
                    yield text[:end]

    def read(self) -> str:
        with open_bytes(self.file) as stream:
            data = stream.read()
        return data.decode(self.encoding or self._detect(data)).removeprefix("\ufeff")

    def _detect(self, data: bytes) -> str:
        telling = re.search(rb"[^\x01-\x7f]", data)
        start = max(0, telling.start() - 1_000) & ~3 if telling else 0
        sample = data[start : start + 65_536]
        guess = chardet.detect(sample, encoding_era=chardet.EncodingEra.MODERN_WEB)
        # A few accented letters fit many code pages. Whole words of them are another alphabet.
        encoding = (guess["confidence"] >= 0.08 and guess["encoding"]) or "Windows-1252"
        if encoding == "Windows-1252" and re.search(rb"[\x80-\xff]{4}|[\xc0-\xff]{3}", sample):
            raise UnicodeError
        if not encoding.lower().startswith(("utf", "ascii")):
            logger.warning(
                "%r is read as %s; read.encoding names another.", str(self.file), encoding
            )
        return encoding


def _read_to_line_end(stream: IO[bytes], size: int) -> bytes:
    if not isinstance(stream, io.BufferedReader):
        return stream.read(size) + stream.readline(size)
    # Looking ahead in a plain file saves copying the block.
    start = stream.seek(size, io.SEEK_CUR) - size
    size += len(stream.readline(size))
    stream.seek(start)
    return stream.read(size)


@contextmanager
def reading(file: Path, *damage: type[Exception]) -> Iterator[None]:
    """Turn a library's complaint about a file into one line that names it."""
    try:
        yield
    except UnicodeError:
        problem = "is not text in one known encoding; name its own in read.encoding"
        raise InputError(f"{str(file)!r} {problem}.") from None
    except (*_DAMAGE, *damage) as error:
        code = re.search(r"(?:os error|Errno) (\d+)", str(error))
        if code and int(code[1]) in (errno.ESTALE, errno.EIO, errno.ETIMEDOUT):
            raise ConnectionError(f"{str(file)!r} cannot be read at present: {error}") from None
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
        problem = f"cannot be read, and may be damaged or cut short: {cause}"
        raise InputError(f"{str(file)!r} {problem}.") from None
