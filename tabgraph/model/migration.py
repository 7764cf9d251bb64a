"""Turning a saved model of an older format into one of today's."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from safetensors.numpy import load_file, save_file

from tabgraph.files import read_json, save_arrays, write_json


def _from_format_1(old: Path, manifest: dict[str, Any], new: Path) -> None:
    """The task leaves the encoder, each network gets a folder, and ridge leaves the GCN."""
    if manifest["kind"] != "tabular":
        return _link(old, new, *(entry.name for entry in old.iterdir()))
    _link(old, new, "seen.npy", "rows", "graph", "encoder/vocabulary", "encoder/scaler")

    settings, encoder = manifest["settings"], read_json(old / "encoder" / "encoder.json")
    for data in (settings["data"], encoder["data"]):
        data["shorten_tails"] = settings["gcn"]["architecture"] != "paper"
    if encoder["target"]["labels"]:
        task = {"objective": "log_loss", "class_weights": encoder["class_weights"]}
    else:
        task = {"objective": "squared", "mean": encoder["target_mean"]}
        task["deviation"] = encoder["target_deviation"]
    described = {"schema": encoder["schema"], "data": encoder["data"]}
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


def _link(old: Path, new: Path, *names: str) -> None:
    for name in names:
        if (old / name).exists():
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            (new / name).symlink_to((old / name).absolute())
