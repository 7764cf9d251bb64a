"""The step that learns the metric, and links each fold's training rows to their nearest."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tabgraph.config import Settings
from tabgraph.data.dataset import Dataset, Fold
from tabgraph.data.rows import subset
from tabgraph.files import load_arrays, save_arrays
from tabgraph.graph.metric import Metric, learn_metric
from tabgraph.graph.rowgraph import RowGraph
from tabgraph.pipeline.steps import Result, Step, Work
from tabgraph.runtime.hardware import threads_for

METRIC_ROWS = 400_000
METRIC_SHARE_OF_TIME = 0.1


Graphs = Callable[[int], RowGraph]
"""Opens the graph of a fold's training rows."""


@dataclass(frozen=True)
class BuildGraphs(Step[Graphs]):
    """Several folds share one metric, so that their networks can later share one graph."""

    name = "graph"
    workers = "threads"
    prefix = "graph_"

    settings: Settings
    data: Result[Dataset]
    folds: tuple[int, ...]

    @property
    def key(self) -> object:
        used = self.settings.only("graph", "seed", "device", "time_limit")
        return self.data.key, self.folds, used, self.settings.gcn.architecture

    def compute(self, work: Work) -> None:
        data, saved = self.data.value, work.folder / "metric"
        work.progress("graph", 0)
        if not saved.exists():
            save_arrays(saved, vars(_metric(data.fold(self.folds[0]), self.settings)))
        for number in reversed(self.folds):
            graph = RowGraph.build(
                data.fold(number).train,
                Metric(**load_arrays(saved)),
                self.settings,
                work.folder / str(number),
                mapper=work.mapper,
                progress=work.progress,
            )
        work.summary.figures |= _health(graph, data.encoder.task.classes)

    def load(self, folder: Path) -> Graphs:
        return lambda number: RowGraph.load(
            folder / str(number), self.data.value.fold(number).train
        )


def _metric(fold: Fold, settings: Settings) -> Metric:
    metric = Metric.plain(fold.train.numbers.shape[1], fold.encoder.vocabulary.levels)
    if settings.graph.metric == "euclidean":
        return metric
    deadline = time.monotonic() + METRIC_SHARE_OF_TIME * (settings.time_limit or math.inf)
    sample = fold.train.sample(METRIC_ROWS, settings.seed)
    with threads_for(len(sample)):
        return learn_metric(metric, sample, fold.encoder.task, settings.seed, deadline)


def _health(graph: RowGraph, classes: int) -> dict[str, float]:
    nodes = graph.nodes
    degrees = np.count_nonzero(graph.weights, axis=1)[nodes]
    figures = {
        "recall": graph.index.recall,
        "nodes": len(nodes),
        "edges": degrees.sum(),
        "mean_degree": degrees.mean(),
        "isolated_rows": (degrees == 0).sum(),
        "capped_rows": graph.kernel.capped_rows(graph.nearest),
        "gamma": graph.kernel.gamma,
        "epsilon": graph.kernel.epsilon,
    }
    sample, target = subset(graph.rows.labelled, 20_000), graph.rows.target
    ids = graph.stored_links(sample).ids
    comparable = (ids >= 0) & ~np.isnan(target[ids])
    if classes and comparable.any():
        figures["label_agreement"] = (target[ids] == target[sample, None])[comparable].mean()
    return figures
