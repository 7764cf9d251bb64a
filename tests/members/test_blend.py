from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.special import softmax
from sklearn import metrics

from tabgraph.members import blend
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


@pytest.mark.parametrize("seed", range(8))
def test_heads_that_are_nearly_alike_get_the_exact_weights(task_of, seed, monkeypatch):
    monkeypatch.setattr(blend, "PRIOR_ROWS", 0)
    random = np.random.default_rng(seed)
    truth, errors = random.normal(size=1_000), random.normal(size=(1_000, 12))
    heads = truth[:, None] + np.geomspace(0.003, 0.5, 12) * errors
    rows = labelled(truth + 0.01 * random.normal(size=1_000))
    rows.time = np.nan * truth
    members = {"all": SimpleNamespace(prior=(1,) * 12)}
    found = Blend.fit(task_of(0), members, {"all": heads[..., None]}, rows).weights["all"]
    np.testing.assert_allclose(found, nnls(heads, rows.target)[0], atol=2e-3)


@pytest.mark.parametrize("noise", [0.01, 0.1])
def test_no_start_leaves_it_short_of_the_least_loss(task_of, noise, monkeypatch):
    monkeypatch.setattr(blend, "PRIOR_ROWS", 0)
    random = np.random.default_rng(0)
    for _ in range(30):
        truth, shared = random.normal(size=(2, 500, 1))
        own = random.uniform(0.2, 2, 12) * random.normal(size=(500, 12))
        heads = truth * random.uniform(0.7, 1.3, 12) + noise * (shared + own)
        target, prior = truth[:, 0] + noise * random.normal(size=500), random.dirichlet([1] * 12)
        weights, _ = fit_weights(task_of(0), heads[..., None], target, np.ones(500), prior)
        exact, residual = nnls(heads, target)
        assert np.linalg.norm(heads @ weights - target) == pytest.approx(residual, rel=1e-4)
        assert ((weights == 0) == (exact == 0)).mean() > 0.9  # so that idle members are skipped


@pytest.mark.parametrize(("time", "scale", "total"), [(np.nan, 0.5, 2), (1, 0.5, 1), (1, 2, 0.5)])
def test_in_time_order_it_softens_probabilities_but_never_sharpens(task_of, time, scale, total):
    random = np.random.default_rng(0)
    logits = 2 * random.normal(size=(50_000, 2))
    rows = labelled(random.multinomial(1, softmax(logits, axis=1)).argmax(1))
    rows.time, members = np.full(len(logits), time), {"a": SimpleNamespace(prior=(1,))}
    found = Blend.fit(task_of(2), members, {"a": scale * logits[:, None]}, rows)
    assert found.weights["a"].sum() == pytest.approx(total, rel=0.05)
