from dataclasses import replace

import numpy as np
import polars as pl
from scipy.spatial.distance import pdist

from tabgraph import TabGraphRegressor, load
from tabgraph.graph.origins import Origins
from tabgraph.graph.search import recall
from tabgraph.graph.search.index import Index
from tabgraph.pipeline import graph


def test_a_budget_lowers_the_recall_only_if_none_was_asked_for(monkeypatch):
    monkeypatch.setattr(recall, "WORK_FOR_ANY_GRAPH", 0)
    monkeypatch.setattr(recall, "WORK_FOR_A_ROW", 20 * 500)
    points = np.random.default_rng(0).normal(size=(3500, 20))

    def reached(**graph):
        settings = {"graph": {"metric": "euclidean", **graph}, "gcn": {"epochs": 0.1}}
        estimator = TabGraphRegressor("gcn", settings=settings).fit(points, points[:, 0])
        return estimator.summaries_["graph"].figures["recall"]

    assert reached() < 0.9
    assert reached(recall=0.99) >= 0.99


def test_rows_with_nothing_to_see_spend_none_of_the_budget(monkeypatch, tmp_path):
    monkeypatch.setattr(recall, "WORK_FOR_ANY_GRAPH", 0)
    monkeypatch.setattr(recall, "WORK_FOR_A_ROW", 3 * 1_000)
    points, time = np.random.default_rng(0).random((6_000, 3), np.float32), np.arange(6_000.0)
    origins = Origins.of(np.arange(6_000))._replace(time=time, as_of=np.where(time % 4, 1e4, 0))
    target = recall.RecallTarget(0.99, bounded=True)
    index = Index.build(tmp_path / "index", [points], origins, k=8, recall=target, seed=0)
    assert index.recall > 0.98


def test_a_metric_too_large_for_memory_keeps_the_columns_that_matter(monkeypatch, tmp_path):
    monkeypatch.setattr(graph, "MOST_COORDINATES", 1)
    monkeypatch.setattr(graph, "LEAST_DIMENSIONS", 5)
    random = np.random.default_rng(0)
    numbers, kinds = random.normal(size=(1_500, 6)), random.integers(3, size=(3, 1_500))
    table = pl.DataFrame(numbers).with_columns(
        **{f"kind_{n}": np.array(["a", "b", "c"])[own] for n, own in enumerate(kinds)}
    )
    target = numbers[:, 1] * numbers[:, 4] + 2 * kinds[1]
    settings = {"gcn": {"epochs": 5}, "data": {"folds": 2}}
    model = TabGraphRegressor("gcn", settings=settings).fit(table, target)
    stored = model.model_.graph
    assert stored.points.shape[1] <= 5
    encoder = model.model_.encoder
    columns = np.append(encoder.number_columns, encoder.code_columns)[stored.metric.features]
    assert {encoder.column_names[own] for own in columns} == {"column_1", "column_4", "kind_1"}
    whole = replace(stored.metric, weights=stored.metric.weights + np.float32(1e-20))
    np.testing.assert_allclose(
        pdist(stored.points[:50]), pdist(whole(stored.rows[:50])), rtol=1e-5, atol=1e-6
    )
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(table), model.predict(table))
    assert model.score(table, target) > 0.9
    assert len(model.explain(table[:1]).columns)
