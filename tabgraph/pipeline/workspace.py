"""A model's folder of intermediate files, in which each step's output is cached."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import tabgraph
from tabgraph.config import Settings
from tabgraph.runtime.console import say
from tabgraph.runtime.environment import home
from tabgraph.runtime.locks import is_locked, locked

_IDLE_SECONDS = 30 * 86_400
_LOCK = ".tabgraph-lock"


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def workspace_root(settings: Settings) -> Path:
    return (settings.workspace or home() / "work").absolute()


@dataclass(frozen=True)
class Workspace:
    folder: Path

    @classmethod
    def of(cls, settings: Settings, name: str) -> Self:
        # The fingerprint keeps apart names that a file system would take for the same.
        return cls(workspace_root(settings) / f"{name[:40]}-{fingerprint(name)[:8]}")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep out every other run of this model, and clear away what dead runs have left."""
        with locked(self.folder / _LOCK, lambda: say("Waiting for another run of this model.")):
            os.utime(self.folder)
            _remove(self.folder / "scratch")
            _remove_idle(self.folder.parent)
            try:
                yield
            finally:
                _remove(self.folder / "scratch")

    def scratch(self) -> Path:
        """A new folder that lasts as long as the claim."""
        (self.folder / "scratch").mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(dir=self.folder / "scratch"))

    def output(self, step: str, key: object) -> Path:
        """Where a step's output is cached. The folder exists only once it is complete."""
        return self.folder / "stages" / step / fingerprint(key, _code_version())

    @contextmanager
    def attempt(self, output: Path) -> Iterator[Path]:
        """Yield a folder that becomes `output`, with what an interrupted attempt finished in it.

        The step's older outputs are deleted.
        """
        draft = output.with_suffix(".partial")
        for stale in list(draft.parent.glob("*")):
            if stale != draft:
                _remove(stale)
        draft.mkdir(parents=True, exist_ok=True)
        for torn in list(draft.rglob(".writing-*")):
            _remove(torn)
        yield draft
        draft.rename(output)

    def clear(self) -> None:
        """Delete all that is kept from one run to the next."""
        for kept in self._kept():
            _remove(kept) if kept.is_dir() else kept.unlink()

    def is_empty(self) -> bool:
        return not self._kept()

    def _kept(self) -> list[Path]:
        return [path for path in self.folder.glob("*") if path.name not in (_LOCK, "scratch")]


def _remove_idle(root: Path) -> None:
    for lock in root.glob(f"*/{_LOCK}"):
        if lock.parent.stat().st_mtime < time.time() - _IDLE_SECONDS and not is_locked(lock):
            with locked(lock):
                Workspace(lock.parent).clear()
                _remove(lock.parent / "scratch")
    for killed in root.glob("scoring-*/source"):
        if killed.stat().st_mtime < time.time() - 2 * 86_400:
            _remove(killed.parent)


def _remove(folder: Path) -> None:
    """Renamed first, so that a folder which is half deleted is never taken for a finished one."""
    if folder.exists():
        doomed = folder.with_name(f"removing-{time.time_ns()}")
        shutil.rmtree(folder.rename(doomed), ignore_errors=True)


@cache
def _code_version() -> str:
    sources = sorted(Path(tabgraph.__file__).parent.rglob("*.py"))
    return fingerprint([file.read_bytes() for file in sources])
