"""All the stages in a row, in this process and with no server."""

import logging
import tempfile
from pathlib import Path

import polars as pl

from tabgraph.config import Settings
from tabgraph.data.schema import Schema
from tabgraph.model.model import Model
from tabgraph.pipeline.assemble import assemble
from tabgraph.pipeline.graph import build_graph
from tabgraph.pipeline.ingest import ingest
from tabgraph.pipeline.plan import chosen_models
from tabgraph.pipeline.summary import Summary
from tabgraph.pipeline.train import train_gcn, train_table2graph

logger = logging.getLogger("tabgraph")


def fit(
    table: pl.LazyFrame,
    settings: Settings,
    schema: Schema | None = None,
    validation: pl.DataFrame | None = None,
) -> tuple[Model, dict[str, Summary]]:
    """The model, and each stage's summary. Given `validation` rows never become neighbours."""
    with tempfile.TemporaryDirectory(prefix="tabgraph-") as scratch:
        dataset, graph, out = (Path(scratch, name) for name in ("ingest", "graph", "assemble"))
        ingest(table, settings, dataset, schema, validation)
        trained = {name: Path(scratch, name) for name in chosen_models(dataset, settings)}
        if "gcn" in trained:
            build_graph(dataset, settings, graph)
            train_gcn(dataset, graph, settings, trained["gcn"])
        if "table2graph" in trained:
            train_table2graph(dataset, settings, trained["table2graph"])
        assemble(dataset, trained, graph, settings, out, hold_validation_rows=validation is None)
        folders = filter(Path.exists, (dataset, graph, *trained.values(), out))
        summaries = {folder.name: Summary.load(folder) for folder in folders}
        for summary in summaries.values():
            for note in summary.notes:
                logger.info(note)
        return Model.load(out / "model"), summaries
