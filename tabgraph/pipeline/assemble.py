"""Blend the trained networks into one model, and score it on the held-out rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from tabgraph.config import Settings
from tabgraph.data.dataset import Dataset
from tabgraph.data.rows import Rows
from tabgraph.data.task import constant_outputs, scores
from tabgraph.errors import InputError
from tabgraph.files import load_array, save_arrays
from tabgraph.members.neural.network import Batch
from tabgraph.members.registry import load_network
from tabgraph.members.table2graph.base import Table2Graph
from tabgraph.model.blend import choose_threshold, fit_blend
from tabgraph.model.columns import ColumnLinks
from tabgraph.model.model import Model
from tabgraph.pipeline.graph import load_graph
from tabgraph.pipeline.plan import AUTO_COLUMNS
from tabgraph.pipeline.summary import Summary, summarised
from tabgraph.runtime.hardware import SMALL_TABLE, choose_device, one_thread
from tabgraph.runtime.threads import Mapper, on_threads

BLENDED_ROWS = 50_000
TESTED_ROWS = 200_000

Blend = dict[str, np.ndarray]


def assemble(
    dataset: Path,
    trained: dict[str, Path],
    graph: Path | None,
    settings: Settings,
    out: Path,
    mapper: Mapper = on_threads,
    hold_validation_rows: bool = True,
) -> None:
    """Save the model at `out/model`.

    Once the validation rows have stopped, blended and calibrated it, they join the graph as
    neighbours, unless `hold_validation_rows` is off.
    """
    data, device = Dataset.load(dataset), choose_device(settings.device)
    with summarised(out) as summary, one_thread(len(data.train) < SMALL_TABLE):
        networks = {name: load_network(name, folder).to(device) for name, folder in trained.items()}
        seen = load_array(dataset / "seen.npy")
        model = Model(settings, data.encoder, networks, {}, seen, load_graph(graph, data))

        valid = data.valid.sample(BLENDED_ROWS)
        heads = _heads(model, valid)
        blends = {name: _fit(model, heads, valid, [name]) for name in networks}
        blends["blend"] = _fit(model, heads, valid, list(networks))
        model = _with_threshold(replace(model, blend=blends["blend"]), heads, valid)
        summary.figures |= _figures("valid", model, heads, valid, blends, data.train, out)

        if model.graph and hold_validation_rows and len(data.valid):
            model = model.holding([data.train, data.valid], mapper, out)
        test = data.test.sample(TESTED_ROWS)
        heads = _heads(model, test)
        summary.figures |= _figures("test", model, heads, test, blends, data.train, out)
        _with_columns(model, valid, summary, out).save(out / "model")


def _heads(model: Model, rows: Rows) -> dict[str, np.ndarray]:
    batch = Batch.of_new(rows, model.graph)
    return {name: network.heads(batch) for name, network in model.networks.items()}


def _fit(model: Model, heads: dict[str, np.ndarray], valid: Rows, names: list[str]) -> Blend:
    trusts = [model.networks[name].trust for name in names]
    stacked = np.hstack([heads[name] for name in names])
    weights, _ = fit_blend(stacked, valid, np.hstack(trusts) / len(names))
    return dict(zip(names, np.split(weights, np.cumsum([*map(len, trusts)])[:-1]), strict=True))


def _with_threshold(model: Model, heads: dict[str, np.ndarray], valid: Rows) -> Model:
    metric = model.settings.threshold_metric
    if not metric:
        return model
    if model.encoder.classes != 2:
        raise InputError("Setting 'threshold_metric' needs a target with two classes.")
    probabilities = model.blended(heads, model.blend)[:, 1]
    return replace(model, threshold=choose_threshold(probabilities, valid, metric))


def _figures(
    side: str,
    model: Model,
    heads: dict[str, np.ndarray],
    rows: Rows,
    blends: dict[str, Blend],
    train: Rows,
    out: Path,
) -> dict[str, float]:
    if not len(rows):
        return {}
    outputs = {name: model.blended(heads, blend) for name, blend in blends.items()}
    outputs["constant"] = constant_outputs(train, model.encoder, len(rows))
    save_arrays(out / f"{side}_outputs", {n: o.astype(np.float32) for n, o in outputs.items()})
    return {
        f"{side}_{name}_{score}": value
        for name, output in outputs.items()
        for score, value in scores(output, rows, model.encoder, model.threshold).items()
    }


def _with_columns(model: Model, valid: Rows, summary: Summary, out: Path) -> Model:
    network = model.networks.get("table2graph")
    if not isinstance(network, Table2Graph):
        if model.settings.model == "auto":
            summary.notes.append(f"Table2Graph was left out: over {AUTO_COLUMNS} columns.")
        return model
    columns = ColumnLinks.measure(network, valid, model.encoder)
    pl.DataFrame(columns.adjacency, model.column_names, orient="row").write_parquet(
        out / "adjacency.parquet"
    )
    columns.pairs(model.column_names).write_parquet(out / "interactions.parquet")
    return replace(model, columns=columns)
