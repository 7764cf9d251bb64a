"""Writing files so that no reader sees half of one, and arrays as memory-mapped files."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

_LARGE_FILE = 20_000_000
_mapped: WeakValueDictionary[tuple[int, int, int], np.ndarray] = WeakValueDictionary()


@contextmanager
def atomic(destination: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at; it becomes `destination` only on success."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=destination.parent) as scratch:
        draft = Path(scratch, "new", destination.name)
        draft.parent.mkdir()
        yield draft
        old = Path(f"{scratch}-old")  # Outside the scratch folder, so it outlives any failure.
        try:
            if draft.is_dir() and destination.is_dir():
                destination.rename(old)
            draft.replace(destination)
        finally:
            if old.exists() and not destination.exists():
                old.rename(destination)
            shutil.rmtree(old, ignore_errors=True)


def write_json(path: Path, content: Any) -> None:
    with atomic(path) as draft:
        draft.write_text(json.dumps(content, indent=1), encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def save_arrays(folder: Path, arrays: Mapping[str, np.ndarray]) -> None:
    with atomic(folder) as draft:
        draft.mkdir()
        for name, array in arrays.items():
            np.save(draft / f"{name}.npy", array, allow_pickle=False)


def load_array(path: Path) -> np.ndarray:
    """Map an array copy-on-write: torch and numba want it writable, and the file stays as it is."""
    stat = path.stat()
    if stat.st_size < _LARGE_FILE:
        return np.asarray(np.load(path, mmap_mode="c"))
    # Each mapping counts in full against a cap such as prlimit's, so a large file gets only one.
    key = stat.st_dev, stat.st_ino, stat.st_mtime_ns
    if (array := _mapped.get(key)) is None:
        array = _mapped[key] = np.load(path, mmap_mode="c")
    return np.asarray(array)


def load_arrays(folder: Path) -> dict[str, Any]:
    return {file.stem: load_array(file) for file in folder.glob("*.npy")}


@contextmanager
def array_writer(path: Path, length: int) -> Iterator[Callable[..., None]]:
    """Yield a function that writes chunks to a .npy file of `length` rows: in turn, or at a row.

    Plain writes, not a memory map: on a full disk a map kills the process instead of raising.
    """
    with atomic(path) as draft, draft.open("wb") as file:
        start = 0

        def write(chunk: np.ndarray, row: int | None = None) -> None:
            nonlocal start
            if not start:
                header = {
                    "descr": np.lib.format.dtype_to_descr(chunk.dtype),
                    "fortran_order": False,
                    "shape": (int(length), *chunk.shape[1:]),
                }
                np.lib.format.write_array_header_2_0(file, header)
                start = file.tell()
            if row is not None:
                file.seek(start + row * chunk[:1].nbytes)
            file.write(np.ascontiguousarray(chunk).data)

        yield write


def write_array(path: Path, length: int, chunks: Iterable[np.ndarray]) -> np.ndarray:
    """Write an array that need not fit in memory, and map it."""
    with array_writer(path, length) as append:
        for chunk in chunks:
            append(chunk)
    return load_array(path)
