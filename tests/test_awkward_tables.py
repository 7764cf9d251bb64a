"""Tables of the kinds that have broken other tools, through each model."""

import io
import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tabgraph
from tabgraph import InputError, TabGraphClassifier, TabGraphRegressor

N = 120
_rng = np.random.default_rng(0)
X = pl.DataFrame(
    {
        "size": _rng.normal(size=N),
        "count": _rng.integers(0, 9, N),
        "colour": _rng.choice(["red", "green", "blue"], N),
        "shape": _rng.choice(["round", "flat"], N),
    }
)
Y = np.where(X["size"] > 0, "big", "small")


@pytest.fixture(scope="module", params=["gcn", "table2graph"])
def make(request):
    def make(estimator=TabGraphClassifier, graph=None, **training):
        settings = {request.param: {"epochs": 2} | training, "graph": graph or {}}
        return estimator(model=request.param, settings=settings)

    return make


@pytest.fixture(scope="module")
def fitted(make):
    return make(epochs=40).fit(X, Y)


def probabilities(model, rows):
    found = model.predict_proba(rows)
    assert found.shape == (len(rows), len(model.classes_))
    assert_allclose(found.sum(1), 1, atol=1e-5)
    return found


def notes(model):
    return " ".join(note for summary in model.summaries_.values() for note in summary.notes)


def assert_finite_losses(model):
    curves = [curve for summary in model.summaries_.values() for curve in summary.curves.values()]
    assert curves
    assert all(np.isfinite(curve).all() for curve in curves)


def test_a_category_first_seen_when_predicting(fitted):
    pink, grey = (probabilities(fitted, X.with_columns(colour=pl.lit(c))) for c in ("pink", "grey"))
    assert_array_equal(pink, grey)
    assert np.mean(fitted.classes_[pink.argmax(1)] == Y) > 0.8


@pytest.mark.parametrize(("rows", "batch_size"), [(4, 256), (33, 16), (9, 1)])
def test_fewer_rows_than_a_batch_or_a_last_batch_of_one(make, rows, batch_size):
    y = np.arange(rows) % 2
    model = make(batch_size=batch_size).fit(X.head(rows), y, eval_set=(X.tail(2), [0, 1]))
    assert_finite_losses(model)
    probabilities(model, X)


def test_classes_of_one_and_two_rows(make):
    model = make(epochs=40).fit(X, ["lone", "pair", "pair", *Y[3:]])
    assert list(model.classes_) == ["big", "lone", "pair", "small"]
    found = probabilities(model, X[3:])
    assert found[:, [0, 3]].mean() > 3 * found[:, [1, 2]].mean() > 0


def test_a_class_absent_from_the_validation_rows(make):
    model = make().fit(X, Y, eval_set=(X.filter(Y == "big"), Y[Y == "big"]))
    figures = {n: v for summary in model.summaries_.values() for n, v in summary.figures.items()}
    assert np.isfinite(list(figures.values())).all()
    assert not any("roc_auc" in name for name in figures)


def test_batches_of_one_class(make):
    assert_finite_losses(make(batch_size=8).fit(X, np.arange(N) < 2))


@pytest.mark.parametrize("estimator", [TabGraphClassifier, TabGraphRegressor])
def test_a_missing_target_is_an_unlabelled_row(make, estimator):
    model = make(estimator).fit(X, [None] * 7 + [np.nan] * 3 + [1, 2] * 55)
    assert "10 rows with no 'target'" in notes(model)
    assert np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (pl.Series("price", [np.inf, *range(N - 1)], pl.Float64), "'price' has infinite"),
        (pl.Series("price", [3.0] * N), "'price' is constant"),
        (X["size"], "'size' is also a column"),
    ],
)
def test_a_useless_target_is_refused_by_name(make, y, message):
    with pytest.raises(InputError, match=message):
        make(TabGraphRegressor).fit(X, y)


def test_an_integer_column_with_its_first_nulls(fitted):
    nulls = X.with_columns(count=pl.lit(None, pl.Int64))
    found = probabilities(fitted, nulls)
    assert_array_equal(found, probabilities(fitted, nulls.to_pandas()))
    assert np.mean(fitted.classes_[found.argmax(1)] == Y) > 0.8


@pytest.mark.parametrize("dtype", [pl.Float64, pl.String])
def test_a_column_of_nulls_is_dropped_and_reported(make, dtype):
    empty = X.with_columns(spare=pl.lit(None, dtype))
    model = make().fit(empty, Y)
    assert "'spare'" in notes(model)
    assert_array_equal(probabilities(model, empty), probabilities(model, X.with_columns(spare=5)))


def test_infinite_and_enormous_features(make, fitted):
    wild = X.with_columns(size=pl.Series([np.inf, -np.inf, 1e308, -1e308, 1e40, *X["size"][5:]]))
    probabilities(fitted, wild)
    assert np.isfinite(make(TabGraphRegressor).fit(wild, np.arange(N)).predict(wild)).all()


@pytest.mark.parametrize("columns", [["size", "count"], ["colour", "shape"], ["size"], ["colour"]])
def test_only_numbers_or_only_categories(make, columns):
    y = Y if "size" in columns else X["colour"].to_numpy() == "red"
    assert make(epochs=40).fit(X[columns], y).score(X[columns], y) > 0.85


def test_reordered_extra_and_missing_columns(fitted):
    other = X[X.columns[::-1]].with_columns(extra=pl.lit("x"))
    assert_array_equal(probabilities(fitted, other), probabilities(fitted, X))
    with pytest.raises(InputError, match="'count'"):
        fitted.predict(X.drop("count"))


def test_repeated_rows_give_the_same_model_each_run(make):
    rows = np.arange(N) % 6
    first, second = (probabilities(make().fit(X[rows], Y[rows]), X) for _ in range(2))
    assert_array_equal(first, second)


def test_identical_rows_have_k_neighbours_and_no_self_edge():
    first, second = (tabgraph.similarity_graph(np.ones((N, 3)), k=5) for _ in range(2))
    assert not first.diagonal().any()
    assert_array_equal(np.diff(first.indptr), 5)
    assert_array_equal(first.indices, second.indices)


def test_all_rows_identical(make):
    same = X[[0] * N]
    assert np.ptp(probabilities(make().fit(same, Y), same), axis=0).max() < 1e-6


def test_a_row_with_no_neighbours_is_predicted_from_its_features(make):
    model = make(epochs=40, graph={"sparsifier": "epsilon", "epsilon": 0.999}).fit(X, Y)
    far = X.head(2).with_columns(size=pl.Series([4.0, -4.0]))
    assert list(model.predict(far)) == ["big", "small"]


def test_the_same_row_as_json_and_as_csv(fitted):
    rows = X.head(3).with_columns(count=pl.Series([3, None, 5]))
    as_json = json.loads(rows.write_json())
    as_csv = pl.read_csv(io.StringIO(rows.write_csv(null_value="NA")), infer_schema=False)
    assert_array_equal(fitted.predict_proba(as_json), fitted.predict_proba(as_csv))


def test_names_and_labels_that_look_like_code(make, tmp_path):
    names = ["^s.*$", "*", "../a b", ""]
    odd = X.rename(dict(zip(X.columns, names, strict=True)))
    y = pl.Series("^y$", np.where(Y == "big", "=1+1", "<b>"))
    model = make().fit(odd, y)
    model.save(tmp_path / "model")
    loaded = tabgraph.load(tmp_path / "model")
    assert list(loaded.classes_) == ["<b>", "=1+1"]
    assert_array_equal(probabilities(loaded, odd), probabilities(model, odd))


def test_labels_in_memory_are_taken_as_given():
    labels = ["Mono", "NA", "bi", "mono", "null", "y", "yes"]
    X = np.arange(140.0)[:, None] % 7
    model = TabGraphClassifier("trees", "fast").fit(X, labels * 20)
    assert model.classes_.tolist() == model.predict(X[:7]).tolist() == labels


def test_fit_warns_of_what_it_leaves_out():
    x = np.random.default_rng(0).normal(size=60)
    X = pl.DataFrame({"id": range(60), "x": x, "vector": [[1.0, 2.0]] * 60, "same": 1})
    with pytest.warns(UserWarning) as caught:
        TabGraphRegressor("ridge", "fast").fit(X, np.where(np.arange(60) < 3, np.nan, x))
    said = " ".join(str(warning.message) for warning in caught)
    assert all(words in said for words in ("'id'", "'vector'", "'same'", "3 rows with no y"))
