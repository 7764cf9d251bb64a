import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from tabgraph.config.recommender import RecommenderSettings
from tabgraph.members.neural.training import seeded
from tabgraph.recommend import network as item_network
from tabgraph.recommend.bases import Fism, Histories, Nais
from tabgraph.recommend.network import ItemNetwork

HAS = np.random.default_rng(0).random((20, 12)) < np.linspace(0, 0.6, 12)
HAS[3] = False
HISTORIES = Histories.of(csr_array(HAS), torch.device("cpu"))


def scrambled(module):
    with seeded(0):
        for parameter in module.parameters():
            parameter.data.normal_(std=0.4)
    return module


def network(**settings):
    made = scrambled(ItemNetwork(12, RecommenderSettings(width=5, neighbours=4, **settings)))
    made.adapt(csr_array(HAS))
    return made


def arrays(module):
    return {name: value.numpy() for name, value in module.state_dict().items()}


@pytest.mark.parametrize("make", [Fism, Nais])
def test_a_base_matches_its_formula_pair_by_pair(make):
    base = scrambled(make(12, 5))
    p, expected = arrays(base), np.zeros(HAS.shape)
    for user, i in np.ndindex(HAS.shape):
        sources, target = p["sources"][HAS[user]], p["targets"][i]
        attention = np.ones(len(sources))
        if make is Nais:
            attention = np.exp(sources @ p["keys"] + target @ p["queries"]).mean(1)
        expected[user, i] = p["bias"][i] + sum(
            weight / attention.sum() ** 0.5 * source @ target
            for weight, source in zip(attention, sources, strict=True)
        )
    assert base(HISTORIES, slice(None)).detach().numpy() == pytest.approx(expected, abs=1e-5)
    some = torch.tensor([7, 2])
    assert base(HISTORIES, some).detach().numpy() == pytest.approx(expected[:, some], abs=1e-5)


def dense_graph(graph):
    """The whole of A and of its gains, worked out with an items × items matrix."""
    p, logits = arrays(graph), np.full((12, 12), -np.inf)
    attention = np.tanh(p["embedding"] @ p["left"]) @ np.tanh(p["embedding"] @ p["right"]).T
    for (i, place), j in np.ndenumerate(p["links"]):
        if i != j:
            logits[i, j] = attention[i, j] + 3 * (p["link_logits"] + p["place_logits"])[i, place]
    adjacency = np.exp(logits) / np.exp(logits).sum(1, keepdims=True).clip(1e-30)
    return adjacency, (p["first_gains"] * np.exp(3 * p["log_gains"]))[:, None]


def test_the_sparse_graph_matches_a_dense_one():
    graph = network().eval().graph
    adjacency, gains = dense_graph(graph)
    assert not adjacency[0].any(), "Nobody has item 0, so it has no link."
    expected = HAS @ (gains * adjacency).T
    assert graph(HISTORIES, slice(None)).numpy() == pytest.approx(expected, abs=1e-5)


def test_the_graph_loss_matches_its_formula():
    graph, items = network(lambda2=0.2, lambda3=0.7).graph, np.arange(4, 12)
    adjacency, gains = (part[items] for part in dense_graph(graph))
    errors = ((gains * adjacency) @ HAS.T - HAS.T[items]) ** 2
    task = 0.1 * (errors.sum() + 2 * ((gains * adjacency) ** 2).sum())
    squares = (adjacency**2).sum(1)
    truth, stakes = torch.tensor(HAS.T[items]).float(), torch.full((8,), 0.1)
    found = graph.loss(HISTORIES, torch.tensor(items), truth, stakes, ridge=2)
    assert found.item() == pytest.approx(task + (0.7 * squares - 0.2 * np.log(squares)).mean())


def test_lambda1_acts_once_the_reward_leaves_its_running_mean():
    def losses(lambda1):
        made = network(lambda1=lambda1)
        with seeded(0):
            made.loss(csr_array(HAS[:10]), 20)
        with seeded(1):
            return made.loss(csr_array(HAS[10:]), 20).item()

    assert losses(2) - losses(0) == pytest.approx(2 * (losses(1) - losses(0)), rel=1e-3)
    assert abs(losses(1) - losses(0)) > 1e-3


def test_sampled_items_give_the_loss_of_the_whole_catalogue(monkeypatch):
    has = csr_array(np.random.default_rng(0).random((10, 2_000)) < 0.01)
    made = ItemNetwork(2_000, RecommenderSettings(width=4, neighbours=4))
    made.adapt(has)
    with seeded(0):
        whole = made.loss(has, 10).item()
    monkeypatch.setattr(item_network, "WHOLE_CATALOGUE", 100)
    monkeypatch.setattr(item_network, "SAMPLED_ITEMS", 500)
    with seeded(0):
        sampled = made.loss(has, 10).item()
    assert sampled != whole
    assert sampled == pytest.approx(whole, abs=0.25)
