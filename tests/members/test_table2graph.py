import numpy as np
import polars as pl
import pytest
import torch

from tabgraph import InputError, TabGraphClassifier, TabGraphRegressor
from tabgraph.members.base import Batch


def table(rows):
    random = np.random.default_rng(0)
    a, b, alone, idle, c = random.uniform(-1, 1, (5, rows))
    kind = random.choice(["up", "down"], rows)
    y = 2 * a * b + alone**2 + np.where(kind == "up", c, -c) + random.normal(0, 0.1, rows)
    columns = {"a": a, "constant": 1.0, "b": b, "alone": alone, "idle": idle, "c": c, "kind": kind}
    return pl.DataFrame(columns), y


def briefly(preset, **options):
    settings = {"table2graph": {"epochs": 2, **options}}
    return TabGraphRegressor("table2graph", preset, settings=settings).fit(*table(200))


def test_the_graph_shows_the_true_pairs_and_invents_no_partner():
    estimator = TabGraphRegressor("table2graph", settings={"table2graph": {"epochs": 15}})
    adjacency = estimator.fit(*table(4000)).adjacency_
    assert set(estimator.interactions_.select("first", "second").rows()) == {
        ("a", "b"),
        ("c", "kind"),
    }
    np.testing.assert_allclose(adjacency.sum(1), 1, atol=1e-5)
    assert adjacency.argmax(1).tolist() == [2, 1, 0, 3, 4, 6, 5]
    assert adjacency.diagonal()[[1, 3, 4]].min() > 0.98


def test_the_paper_network_matches_its_equations():
    model = briefly("paper").model_
    network, rows = model.members["table2graph"].network, model.encoder.encode(table(5)[0])
    graph = network.graph
    scores = torch.tanh(graph.left(graph.columns)) @ torch.tanh(graph.right(graph.columns)).T
    adjacency = scores.exp() / scores.exp().sum(1, keepdim=True)
    expected = []
    for first in network.nodes(rows).unbind(1):
        state = first
        for layer in network.layers:
            state = first + torch.relu(adjacency @ state @ layer.weight.T)
        expected.append(network.head(network.body(state.reshape(1, -1))).item())
    assert len(network.layers) == 3
    np.testing.assert_allclose(network.heads(Batch(rows)).ravel(), expected, atol=1e-5)


def test_the_complete_graph_stays_uniform():
    adjacency = briefly("paper", graph="complete").adjacency_
    np.testing.assert_allclose(np.delete(np.delete(adjacency, 1, 0), 1, 1), 1 / 6, atol=1e-6)


@pytest.mark.parametrize("weight", ["lambda1", "lambda2", "lambda3"])
@pytest.mark.parametrize("preset", ["paper", "default"])
def test_each_graph_loss_moves_the_graph(preset, weight):
    usual, changed = (briefly(preset, **options).model_ for options in ({}, {weight: 1}))
    assert not torch.allclose(
        *(m.members["table2graph"].network.adjacency for m in (usual, changed))
    )


def test_auto_leaves_it_out_of_a_wide_table_and_says_so():
    features = np.random.default_rng(0).normal(size=(30, 1100))
    labels, settings = np.arange(30) % 2, {"gcn": {"epochs": 1}}
    estimator = TabGraphClassifier(settings=settings).fit(features, labels)
    assert not hasattr(estimator, "adjacency_")
    assert "Table2Graph was left out" in estimator.summaries_["assemble"].notes[0]
    with pytest.raises(InputError, match="up to 1,024 columns"):
        TabGraphClassifier("table2graph").fit(features, labels)
