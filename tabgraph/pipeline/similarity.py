"""The similarity graph of a table on its own, built in partitions on Dask."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tabgraph.config import Settings
from tabgraph.data.encode import Encoder
from tabgraph.data.target import Target
from tabgraph.data.task import Regression
from tabgraph.errors import InputError
from tabgraph.files import write_array
from tabgraph.graph.edges import check_destination, write_edges
from tabgraph.graph.metric import Metric
from tabgraph.graph.similarity import similarity_edges
from tabgraph.pipeline.snapshot import Snapshot, take_snapshot
from tabgraph.pipeline.workspace import Workspace, fingerprint
from tabgraph.runtime.cluster import dask_mapper
from tabgraph.runtime.progress import Progress

_CHUNK_ROWS = 32_768


def graph_table(settings: Settings, out: Path, raw: bool, progress: Progress) -> dict[str, Any]:
    """Write the edges, and describe them. A second attempt keeps the first one's partitions."""
    check_destination(out)
    workspace = Workspace.of(settings, f"graph-{fingerprint(out.absolute())}")
    with workspace.claimed():
        table = take_snapshot(settings, {}, workspace.scratch())
        chunks = _points(table, settings, raw)
        points = write_array(workspace.scratch() / "points.npy", table.height, chunks)
        inputs = (table.fingerprint, table.schema, settings.graph, settings.seed, raw)
        with (
            workspace.attempt(workspace.output("edges", inputs)) as folder,
            dask_mapper(settings.scheduler, workspace.folder) as mapper,
        ):
            edges = similarity_edges(
                points, settings.graph, folder, mapper=mapper, progress=progress, seed=settings.seed
            )
            described = write_edges(edges, out)
        workspace.clear()
    return described


def _points(table: Snapshot, settings: Settings, raw: bool) -> Iterator[np.ndarray]:
    """Standardised numbers and one-hot categories, or the numbers just as they are."""
    chunks = table.rows.collect_batches(chunk_size=_CHUNK_ROWS)
    if raw:
        if table.schema.category_columns:
            name = table.schema.columns[table.schema.category_columns[0]].name
            raise InputError(f"--raw takes numbers only, and column {name!r} holds categories.")
        return (table.schema.features(chunk).numbers for chunk in chunks)
    nothing = Regression(objective="squared", target=Target(name="", task="regression"))
    data = settings.data.model_copy(update={"shorten_tails": False})
    encoder = Encoder.fit(table.sample(), table.schema, nothing, data)
    metric = Metric.plain(len(encoder.number_columns), encoder.vocabulary.levels)
    return (metric(encoder.encode_features(chunk)) for chunk in chunks)
