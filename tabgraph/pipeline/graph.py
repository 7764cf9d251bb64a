"""Learn the metric, and link each training row to its nearest rows."""

import math
import time
from pathlib import Path

import numpy as np

from tabgraph.config import Settings
from tabgraph.data.dataset import Dataset
from tabgraph.data.rows import subset
from tabgraph.files import load_arrays, save_arrays
from tabgraph.graph.metric import Metric, learn_metric
from tabgraph.graph.rowgraph import RowGraph
from tabgraph.pipeline.summary import summarised
from tabgraph.runtime.hardware import SMALL_TABLE, one_thread
from tabgraph.runtime.progress import Progress, silent
from tabgraph.runtime.threads import Mapper, on_threads

METRIC_ROWS = 400_000
METRIC_SHARE_OF_TIME = 0.1


def build_graph(
    dataset: Path,
    settings: Settings,
    out: Path,
    mapper: Mapper = on_threads,
    progress: Progress = silent,
) -> None:
    with summarised(out) as summary:
        if not settings.graph.k:
            return
        data = Dataset.load(dataset)
        progress("graph", 0)
        if not (out / "metric").exists():
            save_arrays(out / "metric", vars(_metric(data, settings)))
        metric = Metric(**load_arrays(out / "metric"))
        graph = RowGraph.build(data.train, metric, settings, out, mapper, progress)
        summary.figures |= _health(graph, data.encoder.classes)


def load_graph(folder: Path | None, data: Dataset) -> RowGraph | None:
    return RowGraph.load(folder, data.train) if folder and (folder / "index").exists() else None


def _metric(data: Dataset, settings: Settings) -> Metric:
    metric = Metric.plain(data.train.numbers.shape[1], data.encoder.vocabulary.levels)
    if settings.graph.metric == "euclidean":
        return metric
    deadline = time.monotonic() + METRIC_SHARE_OF_TIME * (settings.time_limit or math.inf)
    sample = data.train.sample(METRIC_ROWS, settings.seed)
    with one_thread(len(sample) < SMALL_TABLE):
        return learn_metric(metric, sample, data.encoder.classes, settings.seed, deadline)


def _health(graph: RowGraph, classes: int) -> dict[str, float]:
    members = graph.members
    degrees = np.count_nonzero(graph.weights, axis=1)[members]
    figures = {
        "recall": graph.index.recall,
        "nodes": len(members),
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
