"""The settings that `tabgraph tune` searches, and their ranges."""

from collections.abc import Mapping
from typing import Any

from optuna.distributions import BaseDistribution
from optuna.distributions import CategoricalDistribution as OneOf
from optuna.distributions import FloatDistribution as Between

from tabgraph.config import Settings
from tabgraph.errors import InputError

_TRAINING: dict[str, BaseDistribution] = {
    "layers": OneOf([1, 2, 3, 4]),
    "effort": Between(0.5, 3, log=True),
    "dropout": Between(0, 0.5),
    "learning_rate": Between(5e-4, 1e-2, log=True),
}


def search_space(settings: Settings) -> dict[str, dict[str, BaseDistribution]]:
    if settings.model not in ("gcn", "table2graph"):
        raise InputError("Tuning takes one model: gcn or table2graph.")
    if settings.model == "table2graph":
        own = _TRAINING | {"width": OneOf([8, 16, 32])}
        if settings.table2graph.architecture == "paper":  # The default's graph follows its rewards.
            own["lambda1"] = Between(1e-3, 1, log=True)
            own["lambda2"] = Between(1e-6, 1e-2, log=True)
            own["lambda3"] = Between(1e-5, 1e-2, log=True)
        return {"table2graph": own}
    graph: dict[str, BaseDistribution] = {"k": OneOf([8, 16, 32])}
    gcn = _TRAINING | {"width": OneOf([64, 128, 256])}
    if settings.gcn.architecture == "paper":  # The default network learns its own sharpness.
        graph["gamma"] = Between(1e-3, 10, log=True)
        gcn["contrastive_weight"] = Between(0.01, 1, log=True)
        gcn["temperature"] = Between(0.05, 1, log=True)
    if "epsilon" in settings.graph.sparsifier:
        graph["epsilon"] = Between(0.01, 0.9, log=True)
    return {"graph": graph, "gcn": gcn}


def open_ranges(settings: Settings, given: Mapping[str, Any]) -> dict[str, BaseDistribution]:
    """A setting that the user gave is held where it is."""
    return {
        f"{section}.{name}": values
        for section, ranges in search_space(settings).items()
        for name, values in ranges.items()
        if name not in given.get(section, {})
        and not (name == "effort" and "epochs" in given.get(section, {}))
    }


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    sections: dict[str, Any] = {}
    for dotted, value in values.items():
        section, name = dotted.split(".")
        sections.setdefault(section, {})[name] = value
    return sections
