import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_regressor
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tabgraph import InputError, TabGraphClassifier, TabGraphRegressor

# Enough steps to pass the checks that ask for a score.
TINY = {
    "gcn": {"epochs": 8, "members": 1, "width": 32, "learning_rate": 0.02, "batch_size": 64},
    "table2graph": {"epochs": 2},
    "trees": {"rounds": 10},
}
EXEMPT = {
    f"check_sample_weight_equivalence_on_{form}_data": "A repeated row is a new node in the graph."
    for form in ("dense", "sparse")
}
ROUNDING = {"check_methods_subset_invariance": "It asks for 1e-7, under float32's rounding."}
IRIS = load_iris(as_frame=True)


@parametrize_with_checks(
    [TabGraphClassifier(settings=TINY), TabGraphRegressor("gcn", settings=TINY)],
    expected_failed_checks=lambda estimator: (
        EXEMPT | ROUNDING if is_regressor(estimator) else EXEMPT
    ),
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_value_is_the_same_alone_as_in_a_batch_to_float32_rounding():
    X = IRIS.data.to_numpy()
    model = TabGraphRegressor("gcn", settings=TINY).fit(X, IRIS.target)
    alone = [model.predict(row[None])[0] for row in X[::5]]
    assert_allclose(alone, model.predict(X)[::5], atol=2e-6)


@pytest.fixture(params=["pandas", "polars", "numpy"])
def data(request):
    X, y = IRIS.data, IRIS.target
    if request.param == "polars":
        return pl.from_pandas(X), pl.from_pandas(y)
    return (X, y) if request.param == "pandas" else (X.to_numpy(), y.to_numpy())


def test_pipeline_in_cross_validation(data):
    pipeline = make_pipeline(StandardScaler(), TabGraphClassifier("gcn", settings=TINY))
    assert cross_val_score(pipeline, *data, cv=2, error_score="raise").min() > 0.85


def test_grid_search(data):
    grid = {"model": ["gcn", "table2graph"]}
    search = GridSearchCV(TabGraphClassifier(settings=TINY), grid, cv=2, error_score="raise")
    assert search.fit(*data).score(*data) > 0.85


def test_every_kind_of_table_gives_the_same_predictions():
    tables = [
        IRIS.data,
        pl.from_pandas(IRIS.data),
        IRIS.data.to_numpy(),
        IRIS.data.to_numpy().tolist(),
    ]
    for training in (tables[0], tables[2]):
        model = TabGraphRegressor("gcn", settings=TINY).fit(training, IRIS.target)
        assert hasattr(model, "feature_names_in_") == (training is tables[0])
        for table in tables:
            assert_allclose(model.predict(table), model.predict(training))


@pytest.mark.parametrize(
    "y",
    [
        pd.Series(IRIS.target * 10, dtype="category"),
        pd.Series(IRIS.target, dtype="Int64"),
        pd.Series(IRIS.target_names[IRIS.target]),
        IRIS.target == 0,
        (IRIS.data["petal width (cm)"] > 1).astype(float),
    ],
)
def test_classes_are_the_labels_as_given(y):
    model = TabGraphClassifier("gcn", settings=TINY).fit(IRIS.data, y)
    assert_array_equal(model.classes_, np.unique(y.to_list()), strict=False)
    assert model.score(IRIS.data, y) > 0.85


def test_weights_and_an_eval_set_are_not_columns_of_x():
    X, y = IRIS.data, IRIS.target
    model = TabGraphClassifier("gcn", settings=TINY)
    model.fit(X[::2], y[::2], np.ones(75), eval_set=[(X[1::2].to_numpy(), y[1::2])])
    assert list(model.feature_names_in_) == list(X)
    assert model.score(X.to_numpy(), y) > 0.85
    with pytest.raises(InputError, match="X has 150 rows, but y_valid has 3"):
        model.fit(X, y, eval_set=(X, y[:3]))
