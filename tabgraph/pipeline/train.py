"""Train the row-graph network and the column-graph network."""

from functools import partial
from pathlib import Path

import numpy as np

from tabgraph.config import Settings
from tabgraph.data.dataset import Dataset
from tabgraph.data.rows import subset
from tabgraph.errors import InputError
from tabgraph.graph.rowgraph import RowGraph
from tabgraph.members.gcn.base import RowNetwork
from tabgraph.members.gcn.vote import VoteGcn
from tabgraph.members.neural.layers import choose_knots
from tabgraph.members.neural.network import Batch, Network, Shape
from tabgraph.members.neural.sizing import size_gcn, size_table2graph
from tabgraph.members.neural.thinning import thin
from tabgraph.members.neural.training import train
from tabgraph.members.registry import make_network, save_network
from tabgraph.members.table2graph.base import Table2Graph
from tabgraph.members.table2graph.gated import GatedTable2Graph
from tabgraph.model.blend import fit_blend
from tabgraph.pipeline.graph import load_graph
from tabgraph.pipeline.plan import training_seconds
from tabgraph.pipeline.summary import summarised
from tabgraph.runtime.hardware import SMALL_TABLE, choose_device, one_thread
from tabgraph.runtime.progress import Progress, silent

VALIDATED_ROWS = 16_384


def train_gcn(
    dataset: Path, graph: Path, settings: Settings, out: Path, progress: Progress = silent
) -> None:
    if settings.gcn.architecture == "paper" and not settings.graph.k:
        raise InputError("The paper's GCN needs a graph: set graph.k to 1 or more.")
    _train("gcn", dataset, graph, settings, out, progress)


def train_table2graph(
    dataset: Path, settings: Settings, out: Path, progress: Progress = silent
) -> None:
    _train("table2graph", dataset, None, settings, out, progress)


def _train(
    name: str, dataset: Path, linked: Path | None, settings: Settings, out: Path, progress: Progress
) -> None:
    data = Dataset.load(dataset)
    with summarised(out) as summary, one_thread(len(data.train) < SMALL_TABLE):
        graph = load_graph(linked, data)
        examples, rows = thin(data.train, data.encoder.classes, settings.seed)
        network = _untrained(name, data, examples, graph, settings).to(
            choose_device(settings.device)
        )
        sampled = (
            graph.sampled(network.fanout) if graph and isinstance(network, RowNetwork) else None
        )
        judges, held_out = thin(data.valid, data.encoder.classes, settings.seed)
        valid = Batch.of_new(held_out[subset(judges, VALIDATED_ROWS)], graph)

        def validate(candidate: Network) -> float:
            # After calibration, which would mend mere overconfidence.
            return fit_blend(candidate.heads(valid), valid.rows, np.array(candidate.trust))[1]

        curves = train(
            network,
            lambda positions: network.loss(Batch.of_stored(rows, positions, sampled)),
            validate,
            examples,
            network.settings,
            settings.seed,
            out / "checkpoint.pt",
            training_seconds(name, dataset, linked, settings),
            partial(progress, name),
        )
        save_network(network, name, out)
        (out / "checkpoint.pt").unlink(missing_ok=True)
        summary.curves |= {f"{name}_{curve}": values for curve, values in curves.items()}


def _untrained(
    name: str, data: Dataset, examples: np.ndarray, graph: RowGraph | None, settings: Settings
) -> Network:
    encoder, rows, sample = data.encoder, len(examples), data.train[subset(examples, 50_000)]
    knots = choose_knots(sample.numbers, ~encoder.is_from_text)
    columns = np.append(encoder.number_columns, encoder.code_columns)
    shape = Shape(
        rows=rows,
        numbers=data.train.numbers.shape[1],
        levels=encoder.vocabulary.levels.tolist(),
        outputs=encoder.classes or 1,
        curved=len(knots),
        knots=max(map(len, knots.values()), default=2),
        dimensions=graph.points.shape[1] if graph else 0,
        nodes=np.searchsorted(encoder.used_columns, columns).tolist(),
    )
    sized = (
        size_gcn(settings.gcn, rows, settings.graph.k)
        if name == "gcn"
        else size_table2graph(settings.table2graph, rows, rows < len(data.train.labelled))
    )
    network = make_network(shape, sized, settings.seed)
    if isinstance(network, VoteGcn | Table2Graph):
        network.embedding.place_knots(knots)
    if isinstance(network, GatedTable2Graph):
        network.rates.count(data.train)
    if isinstance(network, VoteGcn):
        network.adapt(sample, graph)
    return network
