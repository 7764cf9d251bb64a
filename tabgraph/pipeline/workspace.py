"""A model's folder of intermediate files, in which each step's output is cached."""

import hashlib
import os
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from uuid import uuid4

from tabgraph.config import Settings
from tabgraph.errors import Fault
from tabgraph.files import read_json, write_json
from tabgraph.runtime.console import say
from tabgraph.runtime.environment import code_version, home
from tabgraph.runtime.locks import locked
from tabgraph.runtime.privacy import give_to_group

_IDLE_SECONDS = 30 * 86_400
_LOCK, _IDENTITY = ".tabgraph-lock", ".tabgraph-identity"


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def workspace_root(settings: Settings) -> Path:
    return (settings.workspace or home() / "work").absolute()


@dataclass(frozen=True)
class Workspace:
    folder: Path

    @classmethod
    def of(cls, settings: Settings, name: str) -> Self:
        return cls.under(workspace_root(settings), name)

    @classmethod
    def under(cls, root: Path, name: str) -> Self:
        # The fingerprint keeps apart names that a file system would take for the same.
        return cls(root / f"{name[:40]}-{fingerprint(name)[:8]}")

    @contextmanager
    def claimed(self, seconds: float = Settings().wait_limit) -> Iterator[None]:
        """Keep out every other run of this folder, and clear away what dead runs have left."""
        self.folder.mkdir(parents=True, exist_ok=True)
        if not self.folder.is_relative_to(home()):
            give_to_group(self.folder)
        with locked(
            self.folder / _LOCK, seconds, lambda: say("Waiting for another run of this model.")
        ):
            with suppress(PermissionError):
                os.utime(self.folder)
            self.sweep()
            tidy(self.folder.parent)
            try:
                yield
            finally:
                self.sweep()

    def identity(self) -> str:
        """What tells this folder from one at the same path on another machine. Claim it first."""
        if not (file := self.folder / _IDENTITY).exists():
            write_json(file, uuid4().hex)
        return fingerprint(read_json(file), socket.gethostname())

    def scratch(self) -> Path:
        """A new folder that lasts as long as the claim."""
        (folder := self.folder / "scratch" / uuid4().hex).mkdir(parents=True)
        return folder

    def sweep(self) -> None:
        """Delete the scratch folder, and whatever an interrupted deletion has left."""
        left = ("scratch", "removing-*", "stages/*/removing-*")
        for folder in [folder for pattern in left for folder in self.folder.glob(pattern)]:
            shutil.rmtree(folder, ignore_errors=True)

    def output(self, step: str, key: object) -> Path:
        """Where a step's output is cached. The folder exists only once it is complete."""
        return self.folder / "stages" / step / fingerprint(key, code_version())

    @contextmanager
    def attempt(self, output: Path) -> Iterator[Path]:
        """Yield the `draft` of an output, which then becomes it."""
        yield (draft := self.draft(output))
        draft.rename(output)

    def draft(self, output: Path) -> Path:
        """The folder that a step works in, with what an interrupted attempt finished there.

        The step's older outputs are deleted.
        """
        draft = output.with_suffix(".partial")
        for stale in list(draft.parent.glob("*")):
            if stale != draft:
                _remove(stale)
        draft.mkdir(parents=True, exist_ok=True)
        for torn in list(draft.rglob(".writing-*")):
            _remove(torn)
        return draft

    def clear(self) -> None:
        """Delete all that is kept from one run to the next."""
        for kept in self._kept():
            _remove(kept) if kept.is_dir() else kept.unlink()

    def is_empty(self) -> bool:
        return not self._kept()

    def _kept(self) -> list[Path]:
        lasting = (_LOCK, _IDENTITY, "scratch")
        return [path for path in self.folder.glob("*") if path.name not in lasting]


@contextmanager
def scoring_folder(settings: Settings) -> Iterator[Path]:
    """A folder that workers see, and that lasts as long as the block or its process."""
    workspace = Workspace.of(settings, f"scoring-{uuid4().hex}")
    try:
        with workspace.claimed():
            yield workspace.scratch()
    finally:
        shutil.rmtree(workspace.folder, ignore_errors=True)


def tidy(root: Path, every_scoring: bool = False) -> None:
    """Delete what dead runs have left in any model's folder, and the caches of idle models."""
    for lock in root.glob(f"*/{_LOCK}"):
        # A folder may be in use, or another account's.
        with suppress(Fault, OSError), locked(lock, seconds=0):
            workspace = Workspace(lock.parent)
            if lock.parent.stat().st_mtime < time.time() - _IDLE_SECONDS:
                workspace.clear()
            workspace.sweep()
    for killed in root.glob("scoring-*/source"):
        if every_scoring or killed.stat().st_mtime < time.time() - 2 * 86_400:
            shutil.rmtree(killed.parent, ignore_errors=True)


def _remove(folder: Path) -> None:
    """Renamed first, so that a folder which is half deleted is never taken for a finished one."""
    if folder.exists():
        with suppress(OSError):  # A full disk may have no room for the new name.
            folder = folder.rename(folder.with_name(f"removing-{time.time_ns()}"))
        shutil.rmtree(folder, ignore_errors=True)
