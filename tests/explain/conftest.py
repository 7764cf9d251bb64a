"""Small tables in which the columns that matter, and the labels that are wrong, are known."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from tabgraph import TabGraphClassifier, TabGraphRegressor

ROWS, WRONG = 700, 28


def features(rows, seed):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "id": [f"r{seed}-{i}" for i in range(rows)],
            "noise": random.normal(size=rows),
            "x": random.uniform(-1, 1, rows),
            "constant": np.ones(rows),
            "side": random.choice(["left", "right"], rows),
            "z": random.uniform(-1, 1, rows),
        }
    )


def classes_of(X):
    return np.where(X["x"] > 0, "high", np.where(X["side"] == "left", "low left", "low right"))


def values_of(X):
    return (100 * X["x"].to_numpy() + np.where(X["side"] == "left", 1_030, 1_000)).round(2)


def trained(estimator, truth_of, spoil):
    X, new = features(ROWS, 0), features(250, 1)
    wrong = np.random.default_rng(2).choice(ROWS, WRONG, replace=False)
    truth = truth_of(X)
    y = truth.copy()
    y[wrong] = spoil(y[wrong])
    return SimpleNamespace(
        model=estimator.set_params(key="id").fit(X, y),
        X=X,
        y=y,
        truth=truth,
        wrong=wrong,
        new=new,
        new_y=truth_of(new),
    )


def other_class(labels):
    return np.where(labels == "high", "low left", "high")


@pytest.fixture(scope="session")
def classifier():
    return trained(TabGraphClassifier(preset="fast"), classes_of, other_class)


@pytest.fixture(scope="session")
def regressor():
    return trained(TabGraphRegressor("gcn", "fast"), values_of, lambda y: (y + 150).round(2))


@pytest.fixture(scope="session")
def graphless():
    return trained(TabGraphClassifier("table2graph", "fast"), classes_of, other_class)


@pytest.fixture(params=["classifier", "regressor", "graphless"])
def each(request):
    return request.getfixturevalue(request.param)
