"""Writing files so that no reader sees half of one, and arrays as memory-mapped files."""

import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np


@contextmanager
def atomic(destination: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at; it becomes `destination` only on success."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=destination.parent) as scratch:
        draft = Path(scratch, "new", destination.name)
        draft.parent.mkdir()
        yield draft
        if draft.is_dir() and destination.is_dir():
            destination.rename(Path(scratch, "old"))
        draft.replace(destination)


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


def load_arrays(folder: Path) -> dict[str, Any]:
    """Map the arrays copy-on-write: torch and numba want them writable, and the files stay."""
    return {file.stem: np.asarray(np.load(file, mmap_mode="c")) for file in folder.glob("*.npy")}
