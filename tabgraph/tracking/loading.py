"""Opening a saved or a registered model as a fitted estimator."""

from pathlib import Path
from typing import Any

from tabgraph.families import FAMILIES, load_model
from tabgraph.tracking.locating import model_folder


def load(folder: Path | str, version: int | None = None) -> Any:
    """Open a model as a fitted estimator.

    Parameters
    ----------
    folder : Path or str
        What an estimator's `save` or `tabgraph export` wrote, or the name of a registered model.
        A saved model's folder goes before a name.
    version : int or None, default=None
        A version of the registered model, in place of its champion.
    """
    model = load_model(model_folder(folder, version) if isinstance(folder, str) else folder)
    return FAMILIES[model.family]().estimator(model)
