"""Finding a model by its folder or its registered name."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from tabgraph.errors import InputError
from tabgraph.runtime.environment import collect_garbage_rarely


def model_folder(name_or_path: str, version: int | None = None) -> Path:
    """A saved model's folder, or that of a registered model's champion or given version."""
    from tabgraph.model.folder import MANIFEST  # `--help` does without numpy.

    path = Path(name_or_path)
    for folder in (path, path / "data" / "model"):
        if version is None and (folder / MANIFEST).is_file():
            return folder
    if "/" in name_or_path:
        raise InputError(f"There is no saved model at {name_or_path!r}.")
    # MLflow takes seconds to import, and a folder does not need it.
    from tabgraph.tracking.registry import Registry

    return Registry(name_or_path).chosen(version).folder()


@contextmanager
def model_folder_soon(name_or_path: str, version: int | None, meanwhile: str) -> Iterator[Path]:
    """Ask the registry in another process while this one imports a module: each takes seconds."""
    if "mlflow" in sys.modules or "/" in name_or_path or Path(name_or_path).exists():
        yield model_folder(name_or_path, version)
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with (
        tempfile.TemporaryDirectory(prefix="tabgraph-") as scratch,
        ProcessPoolExecutor(1, get_context("spawn"), collect_garbage_rarely) as pool,
    ):
        found = pool.submit(_registered, name_or_path, version, Path(scratch))
        import_module(meanwhile)
        folder = found.result()
        pool.shutdown(wait=False)
        yield folder


def _registered(name: str, number: int | None, scratch: Path) -> Path:
    from tabgraph.tracking.registry import Registry

    version = Registry(name).chosen(number)
    return version.folder() if version.local_folder() else version.download(scratch)
