import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from tabgraph import InputError, TabGraphRegressor
from tabgraph.members.base import Batch
from tabgraph.members.kernel import SHORT_RANGE

X, NEW = np.random.default_rng(0).uniform(-1, 1, (2, 300, 4))


def smooth(rows):
    return np.sin(3 * rows[:, 0]) * rows[:, 1]


def test_it_is_scikit_learns_gaussian_process_with_the_lengths_that_it_learned():
    estimator = TabGraphRegressor("kernel", settings={"graph": {"metric": "euclidean"}})
    model = estimator.fit(X, smooth(X)).model_
    kernel, rows = model.members["kernel"], model.graph.rows
    *_, wide, near, noise = np.exp(kernel.log_scales)
    prior = wide * Matern(3**0.5, nu=1.5) + near * Matern(3**0.5 / SHORT_RANGE, nu=1.5)
    process = GaussianProcessRegressor(prior, alpha=noise + 2e-4 * wide, optimizer=None)
    process.fit(kernel.points, rows.target - rows.target.mean())

    new = model.encoder.encode_features(estimator._frame(NEW))
    expected = process.predict(kernel._scaled(new).numpy()) + rows.target.mean()
    np.testing.assert_allclose(kernel.predict(Batch(new)).ravel(), expected, atol=0.01)
    assert estimator.score(NEW, smooth(NEW)) > 0.99


def test_it_needs_the_stored_rows():
    with pytest.raises(InputError, match=r"graph\.k"):
        TabGraphRegressor("kernel", settings={"graph": {"k": 0}}).fit(X, smooth(X))
