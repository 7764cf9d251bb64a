"""Finding a model by its folder or its registered name."""

from pathlib import Path

from tabgraph.errors import InputError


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
