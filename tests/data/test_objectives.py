import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import tabgraph
from tabgraph.config.data import DataSettings
from tabgraph.data.objectives import fit_task
from tabgraph.data.target import Target
from tabgraph.errors import InputError

TARGET = Target(name="y", task="regression")
QUICK = {"gcn": {"epochs": 8}, "table2graph": {"epochs": 8}, "trees": {"rounds": 60}}


def policies(rows, seed):
    random = np.random.default_rng(seed)
    risk, years = random.normal(size=rows), random.uniform(0.05, 3, rows)
    expected = years * np.exp(0.8 * risk - 1)
    return pl.DataFrame({"risk": risk, "years": years}), random.poisson(expected), expected


@pytest.mark.parametrize(
    ("objective", "reference"),
    [
        ("squared", metrics.mean_squared_error),
        ("absolute", metrics.mean_absolute_error),
        ("poisson", metrics.mean_poisson_deviance),
        ("tweedie", lambda *both: metrics.mean_tweedie_deviance(*both, power=1.5)),
    ],
)
def test_each_loss_is_scikit_learns(objective, reference):
    random = np.random.default_rng(0)
    values, outputs = 40.0 * random.poisson(1, 200), random.normal(size=(200, 1))
    task = fit_task(objective, TARGET, values, DataSettings())
    losses = task.row_losses(outputs, task.encode(pl.Series(values))[0])
    assert losses.mean() == pytest.approx(reference(values, task.predictions(outputs)[:, 0]))


@pytest.mark.parametrize(
    ("draw", "objective"),
    [
        (lambda random: random.normal(size=999), "squared"),
        (lambda random: random.gamma(4, size=999), "squared"),
        (lambda random: random.poisson(0.3, 999), "poisson"),
        (lambda random: random.lognormal(0, 1.5, 999), "poisson"),
    ],
)
def test_the_default_follows_the_targets_shape(draw, objective):
    task = fit_task(None, TARGET, draw(np.random.default_rng(0)), DataSettings())
    assert task.objective == objective


@pytest.mark.parametrize("objective", [None, "tweedie"])
def test_every_member_predicts_in_proportion_to_the_exposure(objective, tmp_path):
    members = ["gcn", "table2graph", "kernel", "ridge", "trees"]
    model = tabgraph.TabGraphRegressor(
        members, objective=objective, exposure="years", settings=QUICK
    )
    model.fit(*policies(1_500, 0)[:2]).save(tmp_path / "model")
    X, _, expected = policies(500, 1)
    predicted = tabgraph.load(tmp_path / "model").predict(X)
    assert metrics.mean_poisson_deviance(expected, predicted) < 0.06
    np.testing.assert_allclose(model.predict(X.with_columns(X["years"] * 2)), 2 * predicted, 1e-4)
    figures = model.summaries_["assemble"].figures
    for member in members:
        assert figures[f"valid_{member}_rmse"] < 0.9 * figures["valid_constant_rmse"]
    with pytest.raises(InputError, match="Every exposure in column 'years'"):
        model.predict(X.with_columns(years=-1))
    with pytest.raises(ValueError, match="years"):
        model.predict(X.drop("years"))


def test_absolute_error_gives_the_median():
    random = np.random.default_rng(0)
    X = random.normal(size=(1_000, 2))
    y = X[:, 0] + 20 * (random.random(1_000) < 0.2)
    model = tabgraph.TabGraphRegressor(objective="absolute", settings=QUICK).fit(X, y)
    assert np.median(abs(model.predict(X) - X[:, 0])) < 0.4


def test_a_target_that_is_never_negative_gets_no_negative_prediction():
    X = np.random.default_rng(0).normal(size=(300, 2))
    model = tabgraph.TabGraphRegressor("ridge", objective="squared").fit(X, X[:, 0].clip(0))
    assert model.predict(X).min() == 0


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"objective": "poisson"}, "needs a target of 0 or more, and 'y' has -1"),
        ({"objective": "absolute", "exposure": "years"}, "poisson or tweedie, not 'absolute'"),
    ],
)
def test_an_objective_that_does_not_fit_is_refused(parameters, message):
    X, y, _ = policies(50, 0)
    with pytest.raises(InputError, match=message):
        tabgraph.TabGraphRegressor(**parameters).fit(X, pl.Series("y", y - 1))


def test_rows_of_weight_zero_change_nothing():
    X, _, y = policies(400, 0)
    spoilt = pl.concat([X, X[:60] * 1_000]), np.append(y, [-50_000] * 60)
    model = tabgraph.TabGraphRegressor(settings=QUICK)
    expected = model.fit(X, y).predict(X)
    model.fit(*spoilt, sample_weight=np.arange(460) < 400)
    np.testing.assert_allclose(model.predict(X), expected, rtol=1e-3)
