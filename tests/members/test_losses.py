import math

import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss

from tabgraph.members.neural import losses

ADJACENCY = torch.tensor([[0.5, 0.5], [0.1, 0.9]])


def test_task_losses_are_log_loss_and_squared_error(task_of):
    logits, target = torch.randn(2, 9, 3).double(), torch.arange(9.0) % 3
    expected = [log_loss(target, member.softmax(1)) for member in logits]
    np.testing.assert_allclose(task_of(3).losses(logits, target).mean(1), expected, rtol=1e-5)
    assert task_of(0).losses(torch.tensor([[3.0]]), torch.tensor([1.0])).item() == 4


def test_the_contrastive_loss_matches_its_formula_term_by_term():
    hidden, labels = np.random.default_rng(0).normal(size=(7, 4)), [0, 0, 1, 1, 1, 2, 0]
    unit = hidden / np.linalg.norm(hidden, axis=1, keepdims=True)
    terms = []
    for i in range(7):
        scores = {j: math.exp(unit[i] @ unit[j] / 0.3) for j in range(7) if j != i}
        shares = [
            score / sum(scores.values()) for j, score in scores.items() if labels[j] == labels[i]
        ]
        if shares:
            terms.append(-np.log(shares).mean())
    loss = losses.supervised_contrastive_loss(torch.tensor(hidden), torch.tensor(labels), 0.3)
    assert loss.item() == pytest.approx(np.mean(terms))


@pytest.mark.parametrize("labels", [[0], [1, 1, 1], [0, 1, 2]])
def test_the_contrastive_loss_is_finite_without_classmates_or_strangers(labels):
    hidden = torch.zeros(len(labels), 3, requires_grad=True)
    loss = losses.supervised_contrastive_loss(hidden, torch.tensor(labels), 0.1)
    loss.backward()
    assert loss.isfinite()
    assert hidden.grad.isfinite().all()


def test_reinforce():
    loss = losses.reinforce_loss(ADJACENCY, torch.tensor([[1, 1], [0, 1]]), torch.tensor(2.0))
    assert loss.item() == pytest.approx(-2 * math.log(0.5 * 0.5 * 0.1 * 0.9))


def test_link_rewards():
    loss = losses.link_reward_loss(ADJACENCY, torch.tensor([[1.0, 3.0], [2.0, 0.0]]))
    assert loss.item() == pytest.approx(-(math.log(0.5) + math.log(0.1)) / 2)


def test_sparsity():
    expected = -0.3 / 2 * math.log(0.5 * 0.82) + 0.7 / 2 * (0.5 + 0.82)
    assert losses.sparsity_loss(ADJACENCY, 0.3, 0.7).item() == pytest.approx(expected)
