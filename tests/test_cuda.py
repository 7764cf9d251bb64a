"""On a machine with a GPU the other tests train there too. These compare it with the CPU."""

import copy

import numpy as np
import polars as pl
import pytest
import torch

import tabgraph
from tabgraph.members.base import Batch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")

NETWORKS = ["gcn", "table2graph"]


@pytest.fixture(scope="module")
def shops(customers):
    """With a category of many values, and a time."""
    number = pl.int_range(pl.len())
    shop = pl.format("shop {}", number * 7 % 100).alias("shop")
    table = customers(3_500).with_columns(shop, day=number // 10)
    return table[:3_000], table[3_000:]


def fitted(table, **parameters):
    model = tabgraph.TabGraphClassifier(NETWORKS, **{"device": "cuda"} | parameters)
    return model.fit(table.drop("churned"), table["churned"])


@pytest.mark.parametrize(
    "parameters",
    [{"preset": "paper"}, {"preset": "fast", "time": "day"}, {"settings": {"data": {"folds": 2}}}],
    ids=["paper", "timed", "bagged"],
)
def test_a_model_trained_on_a_gpu_is_as_good_as_the_cpus(parameters, shops):
    table, new = shops
    gpu, cpu = (
        fitted(table, device=device, **parameters).score(new.drop("churned"), new["churned"])
        for device in ("cuda", "cpu")
    )
    assert gpu > max(0.9, cpu - 0.02)


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_a_network_gives_the_same_outputs_on_both_devices(preset, shops):
    table, new = shops
    model = fitted(table, preset=preset).model_
    batch = Batch.of_new(model.encoder.encode_features(new), model.graph)
    for name in NETWORKS:
        network = model.members[name].network
        assert not any(weight.is_cuda for weight in network.parameters())
        moved = copy.deepcopy(network).cuda()
        assert moved.heads(batch) == pytest.approx(network.heads(batch), abs=1e-3)


def test_a_fit_leaves_the_callers_random_state_alone(shops):
    before = torch.cuda.get_rng_state()
    fitted(shops[0], preset="fast")
    assert torch.equal(torch.cuda.get_rng_state(), before)


def test_a_recommender_trains_on_a_gpu():
    users = np.repeat(np.arange(300), 12)
    items = 15 * (users % 6) + np.random.default_rng(0).integers(15, size=len(users))
    model = tabgraph.ItemGraphRecommender(device="cuda").fit(users, items)
    assert (model.recommend([0], k=3)["item"] < 15).all()
