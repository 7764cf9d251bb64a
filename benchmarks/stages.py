"""Covertype with all defaults: each stage against its floor, and the flow against the estimator.

A floor is the stage's arithmetic over the rate of a large matrix product, or its bytes over the
rate of a copy.
"""

from typing import Any

import numpy as np
import polars as pl
import torch
from torch.utils.flop_counter import FlopCounterMode

import tabgraph
from benchmarks.commands import command, fresh_home, logged
from benchmarks.harness import Benchmark, Figures, show, timed
from benchmarks.ours import rows_trained, warm_up
from benchmarks.tables import TARGETS
from tabgraph.graph.rowgraph import RowGraph
from tabgraph.graph.search.recall import radius_needed, rows_scanned
from tabgraph.graph.search.sketch import sketch
from tabgraph.members.base import Batch

TARGET = TARGETS["covertype"]
benchmark = Benchmark("stages", __doc__)
source = benchmark.data / "covertype.parquet"


def hardware() -> tuple[float, float]:
    """Operations and bytes a second."""
    matrix, (origin, copy) = torch.randn(2_048, 2_048), torch.ones(2, 2**26)
    product = min(timed(lambda: matrix @ matrix)[1] for _ in range(5))
    return 2 * 2_048**3 / product, 8 * 2**26 / min(
        timed(lambda: copy.copy_(origin))[1] for _ in range(5)
    )


def search_operations(graph: RowGraph) -> float:
    """For one row: finding its cell, and its distances to the rows of the cells within reach."""
    cells, every = graph.index.cells, slice(None, None, 200)
    sketches = sketch(np.ascontiguousarray(graph.points[every]), cells.basis)
    needed = radius_needed(cells, sketches, graph.nearest.distances[every, -1])
    scanned = rows_scanned(cells, needed, graph.index.radius.cells)
    return (2 * len(cells.centres) + 3 * scanned) * sketches.shape[1]


def training_operations(model: Any, name: str) -> float:
    network, graph = model.model_.members[name].network, model.model_.graph
    with FlopCounterMode(display=False) as counter:
        network.loss(Batch.of_stored(graph.rows, np.arange(1_024), graph)).backward()
    return counter.get_total_flops() / 1_024 * rows_trained(model, name)


def estimator() -> Figures:
    warm_up()
    table, (operations, copied) = pl.read_parquet(source), hardware()
    model = tabgraph.TabGraphClassifier()
    _, seconds = timed(lambda: model.fit(table.drop(TARGET), table[TARGET]))
    graph, held_out = model.model_.graph, model.summaries_["ingest"].figures["valid_rows"]
    floors = {
        "ingest": (table.estimated_size() + graph.rows.numbers.nbytes) / copied,
        "graph": search_operations(graph) * (len(table) - held_out) / operations,
        "gcn": training_operations(model, "gcn") / operations,
        "table2graph": training_operations(model, "table2graph") / operations,
        "relink": search_operations(graph) * 2 * held_out / operations,  # new rows, both ways
    }
    return (
        {"train_seconds": seconds, "gflops": operations / 1e9, "gb_a_second": copied / 1e9}
        | {f"seconds_{stage}": summary.seconds for stage, summary in model.summaries_.items()}
        | {f"floor_{stage}": floor for stage, floor in floors.items()}
    )


def flow() -> Figures:
    """The whole `train` command, with Prefect's server already running."""
    with fresh_home():
        from tabgraph.runtime.prefect_server import prefect_api  # once it is configured

        with prefect_api(lasting=True):
            figures = command("train", "train", source, "--target", TARGET, "--name", "cover")
        return figures | logged("cover")


for name, run in {"estimator": estimator, "flow": flow}.items():
    benchmark.measure(lambda interface, run=run: run(), interface=name)
show(benchmark.means(["interface"]).transpose(include_header=True, column_names="interface"))
