"""A saved model: a folder of JSON, arrays and weights, with a manifest and no pickle."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tabgraph.errors import InputError
from tabgraph.files import atomic, read_json, write_json
from tabgraph.runtime.privacy import keep_private

FORMAT = 2
MANIFEST = "model.json"
_WITH_ROWS = ("rows", "interactions")


@contextmanager
def saving(folder: Path, kind: str, described: dict[str, Any]) -> Iterator[Path]:
    """Yield a draft folder to fill. It replaces an earlier model, but never anything else."""
    if folder.is_file() or _foreign_files(folder):
        raise InputError(f"{folder} holds files that are not a model's. Save to a new folder.")
    with atomic(folder) as draft:
        draft.mkdir()
        yield draft
        files = {name: _checksum(draft / name) for name in _files(draft)}
        write_json(draft / MANIFEST, {"format": FORMAT, "kind": kind, **described, "files": files})
        guard_rows(draft)


def guard_rows(folder: Path) -> None:
    """Make a saved model private if it holds rows of its table."""
    if any((folder / name).exists() for name in _WITH_ROWS):
        keep_private(folder)


def read_manifest(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not a saved model: it has no {MANIFEST}.")
    try:
        manifest = read_json(folder / MANIFEST)
        if manifest["format"] <= FORMAT and manifest["kind"] and manifest["files"]:
            return manifest
    except ValueError, KeyError, TypeError:
        pass
    else:
        if manifest["format"] > FORMAT:
            raise InputError(
                f"The model in {folder} has format {manifest['format']}, and this tabgraph reads "
                f"up to {FORMAT}. Upgrade tabgraph."
            )
    raise _damaged(folder, MANIFEST)


@contextmanager
def loading(folder: Path, kind: str) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Check every file, and yield the folder to read and its manifest, in today's format."""
    manifest = read_manifest(folder)
    if manifest["kind"] != kind:
        raise InputError(f"{folder} holds a {manifest['kind']} model, not a {kind} one.")
    for name, checksum in manifest["files"].items():
        if not (folder / name).is_file() or _checksum(folder / name) != checksum:
            raise _damaged(folder, name)
    with ExitStack() as stack:
        current = folder
        try:
            for old_format in range(manifest["format"], FORMAT):
                from tabgraph.model.migration import MIGRATIONS

                # The stored folder stays as it is: it may be read-only, or in use by a server.
                new = stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
                MIGRATIONS[old_format](current, manifest, Path(new))
                current = Path(new)
            yield current, manifest
        except InputError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise _damaged(folder, MANIFEST) from error


def _damaged(folder: Path, name: str) -> InputError:
    return InputError(f"The model in {folder} is damaged: {name} is missing or has changed.")


def _files(folder: Path) -> list[str]:
    return sorted(f.relative_to(folder).as_posix() for f in folder.rglob("*") if f.is_file())


def _foreign_files(folder: Path) -> set[str]:
    ours = {MANIFEST, *read_manifest(folder)["files"]} if (folder / MANIFEST).exists() else set()
    return set(_files(folder)) - ours


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
