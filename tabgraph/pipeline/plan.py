"""Which networks a run trains, and how it shares out its time limit."""

import math
from pathlib import Path

from tabgraph.config import Settings
from tabgraph.errors import InputError
from tabgraph.pipeline.summary import Summary

# Table2Graph's work grows with the square of the columns.
AUTO_COLUMNS = 256
MOST_COLUMNS = 1_024


def chosen_models(dataset: Path, settings: Settings) -> list[str]:
    columns = int(Summary.load(dataset).figures["used_columns"])
    if settings.model == "table2graph" and columns > MOST_COLUMNS:
        raise InputError(
            f"Table2Graph takes up to {MOST_COLUMNS:,} columns, and this table has {columns:,}. "
            "Use model 'auto' or 'gcn'."
        )
    if settings.model != "auto":
        return [settings.model]
    return ["gcn", "table2graph"] if columns <= AUTO_COLUMNS else ["gcn"]


def training_seconds(model: str, dataset: Path, graph: Path | None, settings: Settings) -> float:
    """A network's share of the time limit, after what the other stages took and will take."""
    if not settings.time_limit:
        return math.inf
    # Assembling reads and links rows once more, at about the cost of the stages so far.
    spent = sum(Summary.load(folder).seconds for folder in (dataset, graph) if folder)
    shares = {"gcn": 0.55, "table2graph": 0.2}
    share = shares[model] if len(chosen_models(dataset, settings)) > 1 else 0.7
    return max(share * (settings.time_limit - 2 * spent), 0.01)
