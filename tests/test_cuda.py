import numpy as np
import pytest
import torch

import tabgraph

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_a_model_trained_on_a_gpu_predicts_on_the_cpu(preset, customers):
    table, new = customers(3_000), customers(3_500, 3_000)
    model = tabgraph.TabGraphClassifier(preset=preset, device="cuda")
    model.fit(table.drop("churned"), table["churned"])
    assert not any(p.is_cuda for m in model.model_.members.values() for p in m.network.parameters())
    assert model.score(new.drop("churned"), new["churned"]) > 0.9


def test_a_recommender_trains_on_a_gpu():
    users = np.repeat(np.arange(300), 12)
    items = 15 * (users % 6) + np.random.default_rng(0).integers(15, size=len(users))
    model = tabgraph.ItemGraphRecommender(device="cuda").fit(users, items)
    assert (model.recommend([0], k=3)["item"] < 15).all()
