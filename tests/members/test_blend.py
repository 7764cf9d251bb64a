from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from tabgraph.members.blend import Blend, fit_weights

HALVES = np.array([0.5, 0.5])


def labelled(target):
    return SimpleNamespace(target=target, weight=np.ones(len(target)), offset=0 * target)


def test_it_mends_overconfidence_and_ignores_a_useless_head(task_of):
    random = np.random.default_rng(0)
    logits, noise = random.normal(size=(2, 20_000, 3))
    target = random.multinomial(1, softmax(logits, axis=1)).argmax(1)
    heads = np.stack([4 * logits, noise], axis=1)
    weights, loss = fit_weights(task_of(3), heads, target, np.ones(len(target)), HALVES)
    np.testing.assert_allclose(weights, [0.25, 0], atol=0.02)
    assert loss == pytest.approx(
        metrics.log_loss(
            target, softmax(Blend({"a": weights})({"a": heads}, labelled(target)), axis=1)
        )
    )


def test_regression_weights_are_those_of_least_squares(task_of):
    heads = np.random.default_rng(0).normal(size=(5000, 2, 1))
    weights, _ = fit_weights(task_of(0), heads, heads[..., 0] @ [0.8, 0.3], np.ones(5000), HALVES)
    np.testing.assert_allclose(weights, [0.8, 0.3], atol=0.01)
