"""Named starting points. Any setting that the user gives wins over its preset's."""

from typing import Any, Literal

Preset = Literal["fast", "default", "best", "paper"]

_PLAIN_ADAM = {
    "learning_rate": 0.001,
    "weight_decay": 0,
    "schedule": "constant",
    "dropout": 0,
    "effort": 2,
}

PRESETS: dict[str, dict[str, Any]] = {
    "fast": {
        "data": {"folds": 1},
        "trees": {"effort": 0.2},
        "gcn": {"effort": 0.2, "members": 1, "width": 128},
        "table2graph": {"effort": 0.3},
        "recommender": {"effort": 0.25},
    },
    "default": {},
    "best": {
        # Members that differ gain more than longer training of the same ones.
        "variants": {
            "gcn": [{"effort": 2.5, "members": 1}],
            "table2graph": [
                {"effort": 2, "width": 8, "layers": 3, "learning_rate": 0.008, "curve_pace": 5}
            ],
            "trees": [{"depth": 8}, {"depth": 4, "effort": 2}],
        },
        "recommender": {"neighbours": 128},
    },
    "paper": {
        "data": {"shorten_tails": False, "folds": 1},
        "graph": {"sparsifier": "weighted_epsilon", "metric": "euclidean"},
        "gcn": {"architecture": "paper", "contrastive_weight": 1, "fanout": 10, **_PLAIN_ADAM},
        "table2graph": {"architecture": "paper", "layers": 3, "samples": 3, **_PLAIN_ADAM},
        "recommender": {"lambda1": 1e-5, "samples": 3},
    },
}
