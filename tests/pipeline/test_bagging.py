"""The default on a small table: every member is fitted on every fold."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

import tabgraph
from tabgraph.config import DataSettings, make_settings
from tabgraph.data import folds
from tabgraph.data.task import TASKS, Classification
from tabgraph.members.bag import Bag
from tabgraph.members.base import Batch
from tabgraph.members.gcn.member import Gcn
from tabgraph.members.table2graph.member import Table2Graph
from tabgraph.pipeline import plan
from tabgraph.pipeline.steps import InProcess

QUICK = {"gcn": {"epochs": 10, "width": 32}, "table2graph": {"epochs": 25}, "trees": {"rounds": 60}}
BAGGED_ROWS = folds.BAGGED_ROWS


@pytest.fixture(autouse=True)
def bagging(monkeypatch):
    monkeypatch.setattr(folds, "BAGGED_ROWS", BAGGED_ROWS)


def table(rows, seed=0, columns=3, signal=4.0):
    random = np.random.default_rng(seed)
    frame = pl.DataFrame(random.normal(size=(rows, columns))).with_row_index("id", seed * 10_000)
    y = signal * frame["column_0"] * frame["column_1"] + random.logistic(size=rows) > 0
    return frame, y.to_numpy()


@pytest.fixture(scope="module")
def fitted():
    settings = QUICK | {"data": {"folds": 3}}
    return tabgraph.TabGraphClassifier(key="id", settings=settings).fit(*table(900))


def test_every_row_is_held_out_once_and_the_score_holds_on_fresh_rows(fitted):
    figures, (new, truth) = fitted.summaries_["assemble"].figures, table(3_000, 1)
    assert [*fitted.model_.members] == ["gcn", "table2graph", "kernel", "trees"]
    assert len(fitted.model_.graph.rows) == 900
    assert sum(value for name, value in figures.items() if "weight" in name) == pytest.approx(1)
    fresh = log_loss(truth, fitted.predict_proba(new))
    assert fresh == pytest.approx(figures["valid_blend_log_loss"], abs=0.05)
    assert fresh < 0.8 * figures["valid_constant_log_loss"]
    assert figures["valid_constant_roc_auc"] == pytest.approx(0.5)


def test_a_bag_is_the_mean_of_its_parts_and_is_saved_whole(fitted, tmp_path):
    model, new = fitted.model_, table(50, 1)[0]
    batch = Batch.of_new(model.encoder.encode_features(new), model.graph)
    means = [model.task.means(part.predict(batch)) for part in model.parts(Gcn)]
    assert len(means) == 3
    assert isinstance(model.members["gcn"], Bag)
    found = model.task.means(model.members["gcn"].predict(batch))
    np.testing.assert_allclose(found, np.mean(means, 0), atol=1e-5)
    fitted.save(tmp_path / "model")
    assert tabgraph.load(tmp_path / "model").model_.predict(new).equals(model.predict(new))


def test_the_whole_blend_is_explained(fitted):
    assert fitted.interactions_.select("first", "second").rows() == [("column_0", "column_1")]
    weights = fitted.explain(table(2, 1)[0], neighbours=16).neighbours["weight"]
    assert weights.sum() == pytest.approx(2, abs=1e-4)
    assert fitted.suspect_labels().height == 900


def test_no_member_keeps_a_removed_row(fitted):
    kept = fitted.model_.without_keys(pl.Series(range(100)))
    assert len(kept.graph.rows) == len(kept.members["kernel"].points) == 800


def test_each_part_of_a_bag_over_time_learns_the_newest_rows(tmp_path):
    frame, y = table(1_500)
    y = y | (is_new := (frame["id"] >= 1_400).to_numpy())
    frame = frame.with_columns(shop=pl.Series(np.where(is_new, "new", "old")))
    settings = QUICK | {"data": {"folds": 2}}
    estimator = tabgraph.TabGraphClassifier(["gcn", "trees"], time="id", settings=settings)
    estimator.fit(frame, y).save(tmp_path / "model")
    model = tabgraph.load(tmp_path / "model").model_
    fresh = table(200, 1)[0].with_columns(shop=pl.lit("new"))
    batch = Batch.of_new(model.encoder.encode_features(fresh), model.graph)
    parts = [part for bag in model.members.values() for part in bag.parts]
    assert len(parts) == 4
    assert all(model.task.means(part.predict(batch))[:, 0, 1].mean() > 0.7 for part in parts)


def test_a_metric_does_not_leak_coin_flips_into_the_scores():
    estimator = tabgraph.TabGraphClassifier("gcn", settings=QUICK).fit(*table(320, 0, 30, 0))
    assert len(estimator.model_.parts(Gcn)) == 6
    assert estimator.summaries_["assemble"].figures["valid_blend_log_loss"] > 0.68


def own_task():
    class Own(Classification):
        """No worker can import it."""

    return Own


@pytest.mark.parametrize("count", [1, 2])
def test_members_and_folds_in_other_processes_give_the_same_model(monkeypatch, count):
    def probabilities(workers):
        monkeypatch.setenv("OMP_NUM_THREADS", str(workers))
        settings = {"table2graph": {"epochs": 2}, "data": {"folds": count}}
        members = ["table2graph", "ridge"]
        estimator = tabgraph.TabGraphClassifier(members, objective="own", settings=settings)
        return estimator.fit(*table(200)).predict_proba(table(20, 1)[0])

    monkeypatch.setitem(TASKS._entries, "own", own_task())
    monkeypatch.setattr(plan, "SMALL_TABLE", 100)
    here = probabilities(1)
    monkeypatch.setattr(Table2Graph, "fit", None)  # So only another process can fit it.
    np.testing.assert_array_equal(probabilities(2), here)


@pytest.mark.parametrize(
    ("device", "count", "shared"), [("cuda", 1, 0), ("cuda", 2, 1), ("cpu", 1, 2)]
)
def test_a_single_fold_stays_with_the_gpu(monkeypatch, device, count, shared):
    calls = []
    monkeypatch.setattr(plan, "choose_device", lambda _: SimpleNamespace(type=device))
    monkeypatch.setattr(InProcess, "share_out", lambda *given: calls.append(given))
    tabgraph.TabGraphClassifier("ridge", settings={"data": {"folds": count}}).fit(*table(200))
    assert len(calls) == shared


def test_a_variant_is_a_member_with_its_own_settings(tmp_path):
    settings = QUICK | {"data": {"folds": 1}, "variants": {"gcn": [{"width": 8}], "trees": [{}]}}
    tabgraph.TabGraphClassifier("gcn", settings=settings).fit(*table(200)).save(tmp_path / "model")
    members = tabgraph.load(tmp_path / "model").model_.members
    sizes = {n: (m.network.settings.width, m.network.settings.epochs) for n, m in members.items()}
    assert sizes == {"gcn": (32, 10), "gcn_2": (8, 10)}
    for wrong, named in ({"widht": 8}, "widht"), ({"architecture": "paper"}, "one architecture"):
        with pytest.raises(tabgraph.InputError, match=named):
            make_settings({"variants": {"gcn": [wrong]}})


@pytest.mark.parametrize(
    ("rows", "columns", "data", "count"),
    [
        (1_000, 10, {}, 6),
        (40_000, 10, {}, 4),
        (60_000, 10, {}, 1),
        (1_000, 500, {}, 1),
        (1_000, 10, {"time": "day"}, 1),
        (1_000, 10, {"validation_share": 0.3}, 1),
        (60_000, 10, {"folds": 3}, 3),
    ],
)
def test_which_tables_are_bagged(rows, columns, data, count):
    assert folds.fold_count(np.arange(rows), columns, DataSettings(**data)) == count
