import numpy as np

from tabgraph import TabGraphRegressor
from tabgraph.graph.search import recall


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
