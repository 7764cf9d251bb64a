"""Text, tags, vectors and sparse matrices, from `fit` to a request."""

import json
import tracemalloc

import mlflow
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import tabgraph
from tabgraph.io.sparse import pack, packed_names
from tabgraph.serving.requests import read_request
from tabgraph.tracking.packaging import package

N, TRAINED = 900, 700
RANDOM = np.random.default_rng(0)
WORDS = np.array(["splendid", "wretched", *(f"word{n}" for n in range(10))])
TEXT, TAGS = RANDOM.choice(WORDS, (2, N, 5))
POINTS = RANDOM.normal(size=(N, 6))
X = pl.DataFrame(
    {
        "id": [f"r{n}" for n in range(N)],
        "review": list(map(" ".join, TEXT)),
        "tags": [tags[: 1 + n % 5].tolist() for n, tags in enumerate(TAGS)],
        "vector": POINTS.tolist(),
        "noise": RANDOM.normal(size=N),
    }
)
Y = (
    2.0 * (TEXT == "splendid").any(1)
    + 2 * X["tags"].list.contains("wretched").to_numpy()
    + POINTS.mean(1) * 2
)
NEW = X[TRAINED:]
QUICK = {"model": "gcn", "preset": "fast", "settings": {"gcn": {"epochs": 10}}}


@pytest.fixture(scope="module")
def fitted():
    return tabgraph.TabGraphRegressor(key="id", **QUICK).fit(X[:TRAINED], Y[:TRAINED])


@pytest.fixture(scope="module")
def saved(fitted, tmp_path_factory):
    fitted.save(folder := tmp_path_factory.mktemp("saved") / "model")
    return folder


def test_each_column_is_learned_from_and_counts_in_explanations(fitted):
    assert fitted.score(NEW, Y[TRAINED:]) > 0.9
    importance = dict(fitted.column_importance(NEW, Y[TRAINED:])["column", "loss_increase"].rows())
    assert min(importance[name] for name in ("review", "tags", "vector")) > 0.7
    assert importance["noise"] < 0.1
    shown = dict(fitted.explain(NEW[:1]).columns["column", "value"].rows())
    assert json.loads(shown["tags"]) == NEW["tags"][0].to_list()


def test_a_training_row_is_judged_by_scores_that_lack_its_label(fitted):
    given, stored = fitted.suspect_labels(X[:TRAINED], Y[:TRAINED]), fitted.suspect_labels()
    assert_allclose(given.sort("row")["suspicion"], stored.sort("row")["suspicion"], atol=1e-3)


def test_neighbours_are_alike_in_them(fitted):
    graph, encoder = fitted.model_.graph, fitted.model_.encoder
    assert len(set(graph.metric.weights[encoder.component_slots])) == 3
    target = graph.rows.target
    assert r2_score(target, target[graph.nearest.ids].mean(1)) > 0.8


def test_an_answer_depends_on_neither_its_batch_nor_saving(fitted, saved):
    loaded = tabgraph.load(saved)
    alone = [loaded.predict(NEW[n : n + 1])[0] for n in range(5)]
    assert_allclose(alone, fitted.predict(NEW)[:5], atol=1e-5)
    assert loaded.predict(NEW[:0]).shape == (0,)


def test_gaps_and_strange_cells_get_an_answer(fitted):
    cells = {"review": [None, "", "¿"], "tags": [None, [], ["new"]], "noise": [0, 0, 0]}
    rows = pl.DataFrame(cells | {"vector": [None, [1e30] * 6, [None] * 6]})
    assert np.isfinite(fitted.predict(rows)).all()
    assert np.isfinite(fitted.model_.warm_up()["prediction"].item())


def test_a_model_stores_no_text(saved):
    files = [file.read_bytes() for file in saved.rglob("*.*")]
    assert not any(word in file for file in files for word in (b"splendid", b"wretched"))


def test_a_lost_column_stops_a_batch(fitted):
    with pytest.raises(tabgraph.InputError, match="'vector' is unknown or missing in 100%"):
        fitted.predict(NEW.with_columns(vector=None))


def test_lists_may_be_sent_as_json_or_as_csv(fitted, saved, tmp_path):
    model, rows = fitted.model_, NEW[:4]
    as_text = rows.with_columns(
        pl.col("tags").list.join("|"), vector=pl.Series(map(str, rows["vector"].to_list()))
    )
    bodies = {
        "application/json": json.dumps({"dataframe_records": rows.to_dicts()}),
        "text/csv": as_text.write_csv(),
    }
    for kind, body in bodies.items():
        request = read_request(body.encode(), kind, model, 10)
        assert_allclose(model.predict(request.rows)["prediction"], fitted.predict(rows))
    package(model, saved, tmp_path / "mlflow")
    served = mlflow.pyfunc.load_model(str(tmp_path / "mlflow"))
    assert_allclose(served.predict(rows.to_pandas())["prediction"], fitted.predict(rows))


def test_nights_compare_and_check_such_tables(night, name, tmp_path):
    settings = {"name": name, "source": str(tmp_path / "t.parquet"), "model": "gcn"}
    settings |= {"preset": "fast", "data": {"target": "y"}}
    for rows in (200, 400):
        X.with_columns(y=Y)[:rows].write_parquet(tmp_path / "t.parquet")
        assert night(settings).state == "promoted"


def test_one_hot_columns_in_a_pipeline():
    random = np.random.default_rng(0)
    codes = np.column_stack([random.integers(300, size=2_000), random.integers(3, size=2_000)])
    y = random.normal(size=300)[codes[:, 0]] + codes[:, 1]
    pipeline = make_pipeline(
        OneHotEncoder(handle_unknown="ignore"), tabgraph.TabGraphRegressor(**QUICK)
    )
    pipeline.fit(codes[:1_800], y[:1_800])
    assert pipeline.score(codes[1_800:], y[1_800:]) > 0.9
    matrix, model = pipeline[0].transform(codes[:5]), pipeline[1]
    assert model.n_features_in_ == matrix.shape[1] > 256
    assert model.feature_importances_.shape == (model.n_features_in_,)
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert_allclose(model.predict(matrix.toarray()), model.predict(matrix))
    with pytest.raises(tabgraph.InputError, match="X has 10 features"):
        model.predict(matrix[:, :10])


def test_a_huge_sparse_matrix_stays_sparse():
    matrix = sparse.random_array((20_000, 1_000_000), density=5e-6, rng=0, format="csr")
    tracemalloc.start()
    frame = pack(matrix, packed_names(matrix))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak + frame.estimated_size() < 50e6
    entries = frame.to_series()[7].struct.unnest()
    assert_allclose(entries["value"], matrix[[7]].toarray()[0, entries["index"]], rtol=1e-6)
