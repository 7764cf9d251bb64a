"""The paths that only large tables take, reached by lowering their thresholds."""

import itertools
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from tabgraph import TabGraphClassifier, files
from tabgraph.graph import metric, storage
from tabgraph.members.neural import thinning, training
from tabgraph.members.neural.rates import CategoryRates
from tabgraph.model import model as model_module
from tabgraph.pipeline import graph, ingest, members
from tabgraph.runtime import hardware

QUICK = {"gcn": {"epochs": 6, "members": 1}, "table2graph": {"epochs": 6}}


def points(rows, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, 6))


def test_capped_samples_and_the_metric_of_true_neighbours(monkeypatch):
    monkeypatch.setattr(metric, "LARGE_TABLE", 500)
    monkeypatch.setattr(graph, "METRIC_ROWS", 1_000)
    monkeypatch.setattr(ingest, "SAMPLED_CELLS", 1)
    monkeypatch.setattr(members, "BLENDED_ROWS", 100)
    monkeypatch.setattr(model_module, "ROWS_AT_A_TIME", 64)
    monkeypatch.setattr(storage, "PLAIN_BYTES", 0)
    monkeypatch.setattr(storage, "PLAIN_ROWS", 0)
    monkeypatch.setattr(hardware, "SMALL_TABLE", 0)
    X, new = points(2_500), points(500, 1)
    model = TabGraphClassifier("gcn", settings=QUICK).fit(X, X[:, 0] * X[:, 1] > 0)
    weights = model.model_.graph.metric.weights
    assert weights[:2].min() > 5 * weights[2:].max()
    assert model.score(new, new[:, 0] * new[:, 1] > 0) > 0.95


def test_a_dominant_class_is_thinned_and_its_probabilities_stay_true(monkeypatch):
    monkeypatch.setattr(thinning, "LEAST_KEPT", 300)
    monkeypatch.setattr(thinning, "KEPT_FOR_EACH_RARE_ROW", 10)
    X, new = points(6_000), points(6_000, 1)
    y, truth = (rows[:, 0] + 0.5 * rows[:, 0][::-1] > 2.3 for rows in (X, new))
    model = TabGraphClassifier("table2graph", settings=QUICK).fit(X, y)
    assert model.model_.members["table2graph"].network.shape.rows < 2_000
    chances = model.predict_proba(new)[:, 1]
    # One kept row in eleven is of the rare class.
    assert chances.mean() == pytest.approx(0.02, rel=0.5)
    assert roc_auc_score(truth, chances) > 0.95


def test_the_members_share_a_time_limit(monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(training, "time", SimpleNamespace(monotonic=lambda: next(ticks) * 1.0))
    endless = {"gcn": {"epochs": 1e6}, "table2graph": {"epochs": 1e6}}
    X = points(300)
    model = TabGraphClassifier(time_limit=400, settings=endless).fit(X, X[:, 0] > 0)
    assert 200 < next(ticks) < 400
    assert model.score(X, X[:, 0] > 0) > 0.9


def test_a_large_file_is_mapped_once_until_it_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_LARGE_FILE", 0)
    first = files.write_array(tmp_path / "a.npy", 3, [np.arange(3)])[1:]
    assert np.shares_memory(first, files.load_array(tmp_path / "a.npy"))
    second = files.write_array(tmp_path / "a.npy", 3, [np.zeros(3, int)])
    assert (first.tolist(), second.tolist()) == ([1, 2], [0, 0, 0])


def test_a_run_says_what_its_time_limit_cut():
    X = points(300)
    model = TabGraphClassifier("gcn", time_limit=0.01).fit(X, X[:, 0] > 0)
    assert "time_limit cut the training of gcn" in model.summaries_["gcn"].notes[0]


def test_many_classes_are_blended_and_predicted_a_few_rows_at_a_time(monkeypatch):
    monkeypatch.setattr(members, "BLENDED_OUTPUTS", 1)
    monkeypatch.setattr(model_module, "CELLS_AT_A_TIME", 5_000)
    X = points(3_000)
    fitted = TabGraphClassifier("ridge").fit(X, X.argmax(1))
    model, frame = fitted.model_, pl.DataFrame(X, [f"x{i}" for i in range(6)])
    assert len(next(model.batches(model.encoder.encode(frame))).rows) == 227
    assert fitted.score(X, X.argmax(1)) > 0.9
    np.testing.assert_array_equal(model.predict(frame)["prediction"], fitted.predict(X))


@pytest.mark.parametrize("role", [None, "group", "time"])
def test_a_category_rate_holds_no_label_that_its_row_may_not_see(role, planned):
    random = np.random.default_rng(0)
    columns = {"town": random.choice(list("abc"), 400), "x": random.random(400)}
    table = pl.DataFrame(
        columns | {"unit": np.arange(400) // 10, "y": random.integers(2, size=400)}
    )
    data = {"target": "y"} | ({role: "unit"} if role else {})
    dataset = planned(table, {"model": "ridge", "data": data})[0].data
    rows, encoder = dataset.fold().train, dataset.encoder
    rates = CategoryRates(encoder.vocabulary.levels.tolist(), encoder.task, 4)

    def read_in_training(target):
        rates.count(replace(rows, target=target))
        return rates(rows).detach().numpy()[0]

    # Swapping labels keeps their mean, which all rates are centred on.
    own, unit = 200, table["unit"].to_numpy()[rows.position]
    hidden = unit >= unit[own] if role == "time" else rows.units % 8 == rows.units[own] % 8
    assert hidden[unit == unit[own]].all() or not role
    swapped = rows.target.copy()
    swapped[hidden] = random.permutation(swapped[hidden])
    moved = abs(read_in_training(swapped) - read_in_training(rows.target)).max(1) > 1e-6
    assert not moved[own]
    assert moved.any()


def test_category_rates_are_counted_in_less_memory_than_twice_the_codes(planned):
    random = np.random.default_rng(0)
    columns = {f"c{i}": random.choice(list("abcde"), 200) for i in range(60)}
    table = pl.DataFrame(columns | {"y": random.integers(2, size=200)})
    dataset = planned(table, {"model": "ridge", "data": {"target": "y"}})[0].data
    encoder, few = dataset.encoder, dataset.fold().train
    rows = few[random.integers(len(few), size=50_000)]
    rates = CategoryRates(encoder.vocabulary.levels.tolist(), encoder.task, 4)
    tracemalloc.start()
    rates.count(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * rows.codes.nbytes

    first = encoder.task.vectors(rows.target)[:, 0]
    centred, own = (first - first.mean()) / (first.std() + 0.1), rows.codes[:, -1] == 2
    expected = centred[own].sum() / (own.sum() + 3) * np.log(6)
    assert rates.rates[rates.offsets[-1] + 2, 0].item() == pytest.approx(expected, abs=1e-4)
