"""What commit e4f2c97 stored opens with today's code, predicts the same, and can be built on."""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import mlflow
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import clone

import tabgraph
from tabgraph.config.file import read_settings_file
from tabgraph.graph.edges import load_scipy
from tabgraph.model.model import Model
from tabgraph.tracking.registry import Registry
from tabgraph.tracking.removals import removed_keys

MODELS = ["classifier", "regressor", "paper", "wide"]
REMOVED = pl.Series([f"c{number}" for number in range(5)])


def unpacked(folder):
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return unpacked(tmp_path_factory.mktemp("stored"))


@pytest.fixture
def store(tmp_path, monkeypatch):
    """A copy of the MLflow store to change. MLflow keeps absolute paths, so they move with it."""
    with closing(sqlite3.connect(unpacked(tmp_path) / "home" / "mlflow.db")) as database, database:
        for table, column in (
            ("experiments", "artifact_location"),
            ("runs", "artifact_uri"),
            ("model_versions", "source"),
            ("model_versions", "storage_location"),
        ):
            moved = f"replace({column}, '/tmp/format_1', ?)"
            database.execute(f"UPDATE {table} SET {column} = {moved}", [str(tmp_path)])
    monkeypatch.setenv("TABGRAPH_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/home/mlflow.db")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def assert_same(found, file):
    assert_frame_equal(found, pl.read_parquet(file), rel_tol=1e-4, abs_tol=1e-5)


def champion():
    version = Registry("churn").champion()
    return version.number, Model.load(version.folder())


@pytest.mark.parametrize("name", MODELS)
def test_a_model_predicts_the_same_and_again_once_it_is_saved_anew(name, stored, tmp_path):
    before = {file: file.read_bytes() for file in (stored / name).rglob("*") if file.is_file()}
    rows, loaded = pl.read_parquet(stored / f"{name}-rows.parquet"), tabgraph.load(stored / name)
    loaded.save(tmp_path / "again")
    for estimator in (loaded, tabgraph.load(tmp_path / "again")):
        assert_same(estimator.model_.predict(rows), stored / f"{name}-predictions.parquet")
    assert before == {f: f.read_bytes() for f in (stored / name).rglob("*") if f.is_file()}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_explains_takes_new_rows_and_is_fitted_again(name, stored):
    rows, loaded = pl.read_parquet(stored / f"{name}-rows.parquet"), tabgraph.load(stored / name)
    X, y = rows[:, :-1], rows[:, -1]
    explained = loaded.explain(X[:2], neighbours=2, columns=2)
    assert explained.predictions["prediction"].to_list() == pytest.approx(
        list(loaded.predict(X[:2]))
    )
    assert explained.neighbours.height > 0
    assert explained.columns.height == 4
    assert loaded.suspect_labels().height == len(loaded.model_.graph.rows)
    if name != "wide":
        np.testing.assert_allclose(loaded.adjacency_.sum(1), 1, atol=1e-5)
    grown = loaded.model_.with_rows(rows)
    assert len(grown.graph.rows) == len(loaded.model_.graph.rows) + len(rows)
    assert clone(loaded).fit(X, y).model_.members.keys() >= loaded.model_.members.keys()


def test_a_recommender_recommends_the_same(stored):
    loaded = tabgraph.load(stored / "recommender")
    assert_same(loaded.recommend(k=3), stored / "recommender-predictions.parquet")


def test_a_graph_opens(stored):
    assert np.diff(load_scipy(stored / "edges").indptr).tolist() == [3] * 200


def test_every_version_predicts_the_same(store, cli):
    for version in range(1, 5):
        cli("predict", "churn", "later.parquet", "--version", version, "--out", "out.parquet")
        assert_same(pl.read_parquet("out.parquet"), f"version-{version}-predictions.parquet")
    assert "Champion: version 4" in cli("status", "churn").out
    assert "training_row" in cli("explain", "churn", "later.parquet").out


def test_the_champion_is_served_by_the_loader_that_it_names(store):
    packaged = Registry("churn").champion().folder().parents[1]
    served = mlflow.pyfunc.load_model(str(packaged))
    answers = served.predict(pl.read_parquet("later.parquet").to_pandas())
    assert_same(pl.DataFrame(answers), "version-4-predictions.parquet")


def test_the_store_is_updated_rolled_back_and_purged(store, cli):
    before = len(champion()[1].graph.rows)
    cli("update", "churn", "later.parquet")
    number, model = champion()
    assert (number, len(model.graph.rows) - before) == (5, 1_000)

    cli("rollback", "churn")
    assert champion()[0] == 4
    cli("rollback", "churn")
    number, model = champion()
    assert (number, model.holds_keys(REMOVED).any()) == (6, False)
    assert "Versions deleted: 1, 2, 3." in cli("purge", "churn").out
    assert not list(store.glob("home/work/*/*.parquet"))
    assert not list(store.rglob("removed-keys.parquet")) + list(store.rglob("report.html"))
    assert len(removed_keys("churn")["id"]) == len(REMOVED)
    assert (store / "home").stat().st_mode & 0o077 == 0


def test_the_next_night_replaces_the_champion_and_keeps_the_removal(store, night):
    parts = ("customers", "added", "later")
    pl.concat(pl.read_parquet(f"{part}.parquet") for part in parts).write_parquet(
        "customers.parquet"
    )
    outcome = night(read_settings_file(store / "nightly.yaml"))
    assert (outcome.state, outcome.version) == ("promoted", 5)
    assert "against the champion's" in outcome.reason
    assert not champion()[1].holds_keys(REMOVED).any()
    assert len(champion()[1].graph.rows) == 1_995
