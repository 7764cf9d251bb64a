"""The step that learns the metric, and links each fold's training rows to their nearest."""

import math
import time
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path

import numpy as np

from tabgraph.config import Settings
from tabgraph.data.dataset import Dataset, Fold
from tabgraph.data.rows import subset
from tabgraph.files import load_arrays, save_arrays
from tabgraph.graph.metric import LARGE_TABLE, Metric, learn_metric
from tabgraph.graph.rowgraph import RowGraph
from tabgraph.pipeline.steps import Result, Step, Work
from tabgraph.runtime.hardware import threads_for
from tabgraph.runtime.threads import on_threads

METRIC_ROWS = 400_000
METRIC_SHARE_OF_TIME, SEARCH_SHARE_OF_TIME = 0.08, 0.12
METRIC_ROWS_A_SECOND = 1_000  # of the time limit
# Training reads neighbours' coordinates from anywhere, so they must stay in memory.
MOST_COORDINATES, LEAST_DIMENSIONS = 250_000_000, 48
ROWS_TO_SHARE = 300  # for each of the metric's weights


@dataclass(frozen=True)
class Graphs:
    """The graph of each fold's training rows."""

    data: Dataset
    folder: Path
    folds: tuple[int, ...]

    def of(self, fold: int) -> RowGraph:
        return RowGraph.load(self.folder / str(fold), self.data.fold(fold).train)

    def common(self) -> RowGraph:
        """The first fold's graph, with the mean of all their metrics, for linking other rows by."""
        first, *others = map(self.of, self.folds)
        with np.errstate(divide="ignore"):  # A feature that was left out stays out.
            weights = np.log([graph.metric.weights for graph in (first, *others)]).mean(0)
        return (
            replace(first, metric=replace(first.metric, weights=np.exp(weights)))
            if others
            else first
        )


@dataclass(frozen=True)
class BuildGraphs(Step[Graphs]):
    name = "graph"
    is_partitioned = True
    prefix = "graph_"

    settings: Settings
    data: Result[Dataset]
    folds: tuple[int, ...]

    @property
    def key(self) -> object:
        used = self.settings.only("graph", "seed", "device", "time_limit")
        return self.data.key, self.folds, used, self.settings.gcn.architecture

    def compute(self, work: Work) -> None:
        data, first = self.data.value, self.data.value.fold(self.folds[0])
        work.progress("graph", 0)
        # A metric learns from labels. Shared, it flatters the other folds unless rows are many.
        shared = len(first.train) > ROWS_TO_SHARE * len(first.encoder.used_columns)

        def learned(number: int) -> Metric:
            if not (saved := work.folder / f"metric-{number}").exists():
                save_arrays(saved, vars(_metric(data.fold(number), self.settings, len(self.folds))))
            return Metric(**load_arrays(saved))

        with threads_for(len(first.train)):
            metrics = list(on_threads(learned, self.folds[: 1 if shared else None]))
        for number, metric in zip(self.folds, cycle(metrics)):
            graph = RowGraph.build(
                data.fold(number).train,
                metric,
                self.settings,
                work.folder / str(number),
                mapper=work.mapper,
                progress=work.progress,
                seconds=SEARCH_SHARE_OF_TIME * _limit(self.settings) / len(self.folds),
            )
        if self.settings.time_limit and graph.index.recall < 0.9:
            work.summary.notes.append(
                f"Within time_limit, {graph.index.recall:.0%} of the true neighbours were found."
            )
        work.summary.figures |= _health(graph, data.encoder.task.classes)

    def load(self, folder: Path) -> Graphs:
        return Graphs(self.data.value, folder, self.folds)


def _limit(settings: Settings) -> float:
    return settings.time_limit or math.inf


def _metric(fold: Fold, settings: Settings, folds: int) -> Metric:
    metric = Metric.plain(fold.train.numbers.shape[1], fold.encoder.vocabulary.levels)
    if settings.graph.metric == "euclidean":
        return metric
    deadline = time.monotonic() + METRIC_SHARE_OF_TIME * _limit(settings) / folds
    size = min(METRIC_ROWS, max(LARGE_TABLE, METRIC_ROWS_A_SECOND * _limit(settings)))
    sample = fold.train.sample(int(size), settings.seed)
    task, blocks = fold.encoder.task, fold.encoder.blocks
    metric = learn_metric(metric, sample, task, settings.seed, deadline, blocks=blocks)
    dimensions = max(LEAST_DIMENSIONS, MOST_COORDINATES // len(fold.train))
    return metric.narrowed(sample.sample(LARGE_TABLE), dimensions)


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
