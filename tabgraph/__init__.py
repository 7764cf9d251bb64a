"""Learn from a table as a graph of its rows and a graph of its columns."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tabgraph.errors import InputError
    from tabgraph.estimators.tabular import TabGraphClassifier, TabGraphRegressor
    from tabgraph.graph.similarity import similarity_graph
    from tabgraph.io.read import read_table
    from tabgraph.recommend.estimator import ItemGraphRecommender
    from tabgraph.tracking.loading import load

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "ItemGraphRecommender",
    "TabGraphClassifier",
    "TabGraphRegressor",
    "load",
    "read_table",
    "similarity_graph",
]

# Imported on first use: torch alone takes seconds.
_MODULES = {
    "InputError": "errors",
    "ItemGraphRecommender": "recommend.estimator",
    "TabGraphClassifier": "estimators.tabular",
    "TabGraphRegressor": "estimators.tabular",
    "load": "tracking.loading",
    "read_table": "io.read",
    "similarity_graph": "graph.similarity",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'tabgraph' has no attribute {name!r}")
    return getattr(import_module(f"tabgraph.{_MODULES[name]}"), name)
