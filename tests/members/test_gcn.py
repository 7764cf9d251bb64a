"""Leak tests freeze everything learned, change a label, and watch the outputs."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

from tabgraph import TabGraphClassifier, TabGraphRegressor
from tabgraph.members.base import Batch
from tabgraph.members.neural.training import seeded

ROWS = 240


def table(rows=ROWS, seed=0):
    random = np.random.default_rng(seed)
    frame = pl.DataFrame(random.normal(size=(rows, 3)), ["a", "b", "c"]).with_columns(
        town=pl.Series(random.integers(40, size=rows)).cast(pl.String) + "ton",
        customer=pl.Series(random.integers(12, size=rows)),
        day=pl.Series(random.integers(50, size=rows)),
    )
    return frame, (frame["a"] * frame["b"] > 0).to_numpy().astype(int)


def fitted(make=TabGraphClassifier, gcn=(), graph=(), **parameters):
    settings = {"gcn": {"epochs": 3, **dict(gcn)}, "graph": dict(graph)}
    return make("gcn", settings=settings, **parameters).fit(*table(), eval_set=table(60, 1)).model_


def stored_outputs(model, flipped=None):
    rows = model.graph.rows
    if flipped is not None:
        rows = replace(rows, target=np.where(flipped, 1 - rows.target, rows.target))
        model = model.holding([rows])
    return model.members["gcn"].network.heads(
        Batch.of_stored(rows, np.arange(len(rows)), model.graph)
    )


def moved_by(model, flipped):
    """Both graphs are linked afresh, as a GPU's search rounds distances another way."""
    return (stored_outputs(model, flipped) != stored_outputs(model, False)).any((1, 2))


@pytest.mark.parametrize("make", [TabGraphClassifier, TabGraphRegressor])
@pytest.mark.parametrize("sparsifier", ["knn", "mutual_knn", "weighted_epsilon"])
def test_no_label_reaches_its_own_row(make, sparsifier):
    model = fitted(make, graph={"sparsifier": sparsifier})
    ids = model.graph.stored_links(np.arange(ROWS)).ids
    for row in np.argsort(-np.bincount(ids[ids >= 0]))[:4]:
        moved = moved_by(model, np.arange(ROWS) == row)
        assert not moved[row]
        assert moved[~(ids == row).any(1)].any(), "the second hop should carry it to others"


def test_no_label_reaches_its_own_group():
    model, customer = fitted(group="customer"), table()[0]["customer"].to_numpy()
    for own in (customer == 0, customer == 5):
        moved = moved_by(model, own)
        assert not moved[own].any()
        assert moved[~own].any()


def test_labels_reach_only_later_rows():
    model, day = fitted(time="day"), table()[0]["day"].to_numpy()
    moved = moved_by(model, day >= 25)
    assert not moved[day <= 25].any()
    assert moved[day > 25].any()


def test_held_out_labels_reach_no_input():
    model, (frame, labels) = fitted(), table(60, 1)
    assert len(model.graph.rows) == ROWS
    one, other = (model.encoder.encode(frame.with_columns(target=y)) for y in (labels, 1 - labels))
    assert (one.target != other.target).all()
    np.testing.assert_array_equal(model.outputs(one), model.outputs(other))


@pytest.mark.parametrize("layers", [1, 3])
@pytest.mark.parametrize("sparsifier", ["knn", "mutual_knn", "weighted_epsilon", "epsilon"])
def test_the_paper_gcn_with_every_edge_equals_a_dense_one(sparsifier, layers):
    model = fitted(preset="paper", gcn={"layers": layers}, graph={"sparsifier": sparsifier, "k": 6})
    graph, network = model.graph, model.members["gcn"].network
    adjacency = np.eye(ROWS)
    np.add.at(adjacency, (np.arange(ROWS)[:, None], graph.nearest.ids), graph.weights)
    scale = adjacency.sum(1) ** -0.5
    normalised = torch.tensor(scale[:, None] * adjacency * scale, dtype=torch.float32)
    state = torch.tensor(graph.points)
    for convolution in network.convolutions:
        state = convolution(normalised @ state).relu()
    for some in (np.array([200, 3, 77]), np.arange(ROWS)):
        found = network(Batch.of_stored(graph.rows, some, graph))
        torch.testing.assert_close(found.hidden, state[some], atol=1e-5, rtol=1e-4)


def test_a_sampled_layer_is_the_dense_one_on_average():
    model = fitted(preset="paper", gcn={"layers": 1}, graph={"sparsifier": "knn", "k": 6})
    graph, network, every = model.graph, model.members["gcn"].network, np.arange(ROWS)
    summed = []  # Before the ReLU, a layer is linear in its edges.
    network.convolutions[0].register_forward_hook(lambda _, given, out: summed.append(given[0]))
    network(Batch.of_stored(graph.rows, every, graph))
    sampled = graph.sampled(2)
    with seeded(0):
        for _ in range(200):
            network(Batch.of_stored(graph.rows, every, sampled))
    whole, *drawn = summed
    one, mean = ((x - whole).abs().mean() for x in (drawn[0], torch.stack(drawn).mean(0)))
    assert mean < 0.1 * one


def test_early_edges_are_drawn_among_the_nearest_and_late_ones_are_all_there():
    model = fitted(gcn={"fanout": 16, "early_fanout": 4})
    graph, network, every = model.graph, model.members["gcn"].network, np.arange(ROWS)
    early, late = (graph.sampled(*network.draw(done)).stored_links(every) for done in (0.4, 0.6))
    places = (early.ids[:, :, None] == graph.nearest.ids[:, None]).argmax(2)
    assert places.shape == (ROWS, 4)
    assert set(places.flat) == set(range(5))
    np.testing.assert_array_equal(late.ids, graph.nearest.ids)


def test_sampled_weights_estimate_the_whole_sum():
    graph = fitted(preset="paper").graph.sampled(4)
    sums = [graph.stored_links(np.arange(ROWS)).weights.sum() for _ in range(50)]
    assert np.mean(sums) == pytest.approx(graph.weights.sum(), rel=0.02)


@pytest.mark.parametrize(("preset", "nodes"), [("paper", ROWS), ("default", ROWS // 2)])
def test_unlabelled_rows_are_nodes_of_the_paper_graph(preset, nodes):
    frame, labels = table()
    some = np.where(np.arange(ROWS) % 2, labels, np.nan)
    estimator = TabGraphClassifier("gcn", preset, settings={"gcn": {"epochs": 1}}).fit(frame, some)
    assert len(estimator.model_.graph.nodes) == nodes
    assert estimator.summaries_["ingest"].figures["unlabelled_rows"] == ROWS // 2


def test_the_learned_metric_prefers_the_columns_that_matter():
    weights = fitted().graph.metric.weights
    assert weights[:2].min() > 2 * weights[2:].max()
