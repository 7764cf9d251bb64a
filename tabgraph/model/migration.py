"""Turning a saved model of an older format into one of today's."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from tabgraph.files import load_array, read_json, save_arrays, write_json


def _from_format_1(old: Path, manifest: dict[str, Any], new: Path) -> None:
    """The task leaves the encoder, each network gets a folder, and ridge leaves the GCN."""
    if manifest["kind"] != "tabular":
        return _link(old, new, "**/*.*")
    _link(old, new, "seen.npy", "rows/*", "graph/**/*.*", "encoder/*/*")
    for stored in (new / "rows", new / "graph" / "index" / "origins"):
        if stored.exists():  # A row saw the labels of all earlier rows.
            (stored / "as_of.npy").symlink_to((stored / "time.npy").readlink())
    if (old / "rows").exists():
        np.save(new / "rows" / "offset.npy", np.zeros_like(load_array(old / "rows" / "weight.npy")))

    settings, encoder = manifest["settings"], read_json(old / "encoder" / "encoder.json")
    for data in (settings["data"], encoder["data"]):
        data["shorten_tails"] = settings["gcn"]["architecture"] != "paper"
        # The defaults were recorded as if they had been set.
        if data["validation_share"] in (0.16, 0.2):
            del data["validation_share"]
        if data["test_share"] == 0.2:
            del data["test_share"]
    if encoder["target"]["labels"]:
        task = {"objective": "log_loss", "class_weights": encoder["class_weights"]}
    else:
        task = {"objective": "squared", "mean": encoder["target_mean"]}
        task["deviation"] = encoder["target_deviation"]
    described = {"schema": encoder["schema"], "data": encoder["data"], "timeline": None}
    described["usual_exposure"] = 1
    described["task"] = task | {"target": encoder["target"]}
    write_json(new / "encoder" / "encoder.json", described)

    blend = manifest["blend"]
    for name in list(blend):
        member = new / "members" / name
        write_json(member / "network.json", read_json(old / "networks" / f"{name}.json"))
        weights = load_file(old / "networks" / f"{name}.safetensors")
        if "ridge.weight" in weights:
            ridge = {part: weights.pop(f"ridge.{part}") for part in ("weight", "bias")}
            save_arrays(new / "members" / "ridge", ridge)
            blend["ridge"] = [blend[name].pop()]
        save_file(weights, member / "network.safetensors")
    if "table2graph" in blend:
        (new / "members" / "table2graph" / "links").symlink_to((old / "columns").absolute())
    return None


MIGRATIONS: dict[int, Callable[[Path, dict[str, Any], Path], None]] = {1: _from_format_1}
"""By the format that each reads. It fills a new folder, and edits the manifest in place."""


def _link(old: Path, new: Path, *patterns: str) -> None:
    for file in (file for pattern in patterns for file in old.glob(pattern)):
        link = new / file.relative_to(old)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file.absolute())
