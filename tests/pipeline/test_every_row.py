"""The published model has learned from every row, and its scores still hold on fresh ones."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

from tabgraph import InputError, TabGraphClassifier
from tabgraph.members.base import Batch
from tabgraph.model.learned import learned_from

QUICK = {
    "graph": {"metric": "euclidean"},
    "preset": "fast",
    "gcn": {"epochs": 8, "width": 32},
    "table2graph": {"epochs": 6},
}


def table(rows, seed=0, signal=2.0):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, rows))
    columns = {
        "a": a,
        "b": b,
        "town": random.integers(60, size=rows).astype(str).astype(object) + "ton",
    }
    y = signal * a + random.logistic(size=rows) > 0
    return pl.DataFrame(columns | {"unit": np.arange(rows) // 10, "y": y.astype(int)})


def trained_on(planned, frame, model="auto", **data):
    data["ignore"] = [] if "unit" in data.values() else ["unit"]
    return planned(frame, QUICK, {"model": model, "data": {"target": "y", **data}})[0]


@pytest.mark.parametrize("model", ["gcn", "table2graph", "trees"])
@pytest.mark.parametrize(
    "role", [{}, {"time": "unit"}, {"time": "unit", "folds": 2}, {"group": "unit"}]
)
def test_what_only_held_out_rows_teach_is_learned(model, role, planned):
    frame = table(2_000).with_columns(pl.col("town").str.head(1))
    # The key holds these rows in their fold although they change.
    frame = frame.with_columns(id=pl.int_range(2_000))
    held_out = trained_on(planned, frame, "ridge", key="id", **role).held_out.rows.position
    marked = pl.col("id").is_in(held_out[-120:].tolist())
    frame = frame.with_columns(
        town=pl.when(marked).then(pl.lit("new")).otherwise("town"),
        y=pl.when(marked).then(1).otherwise("y"),
    )
    published = trained_on(planned, frame, model, key="id", **role).model
    assert published.has_seen(frame).all()
    fresh = table(300, 1).with_columns(town=pl.lit("new"), unit=200)
    assert published.predict(fresh)["probability_1"].mean() > 0.7


@pytest.mark.parametrize(("signal", "copies"), [(0, 1), (0, 7), (2, 1), (2, 7)])
def test_scores_agree_with_fresh_rows(signal, copies, planned):
    trained = trained_on(planned, pl.concat([table(1_500, signal=signal)] * copies))
    fresh = table(4_000, 1, signal)
    truth = log_loss(fresh["y"], trained.model.predict(fresh)["probability_1"])
    assert trained.held_out.mean_loss() == pytest.approx(truth, abs=0.07 if signal else 0.02)
    assert (trained.against_baseline.standing == "better") == bool(signal)


@pytest.mark.parametrize("model", ["gcn", "table2graph"])
def test_a_row_with_no_label_does_not_count_as_learned(model, planned):
    frame = table(400).with_columns(y=pl.when(pl.col("unit") < 30).then("y"))
    published = trained_on(planned, frame, model).model
    learned = learned_from(published, published.encoder.encode(frame))
    assert learned.tolist() == frame["y"].is_not_null().to_list()


def test_test_rows_and_an_eval_set_are_never_learned(planned):
    frame = table(600)
    trained = trained_on(planned, frame, "gcn", test_share=0.25)
    unseen = np.flatnonzero(~trained.model.has_seen(frame))
    assert unseen.tolist() == trained.held_out.rows.position.tolist()
    assert len(trained.model.graph.rows) == 600 - len(unseen) == pytest.approx(450, abs=30)

    X, y = frame.drop("y", "unit"), frame["y"]
    fitted = TabGraphClassifier("gcn", "fast").fit(X[:400], y[:400], eval_set=(X[400:], y[400:]))
    assert fitted.model_.has_seen(X).tolist() == [True] * 400 + [False] * 200


def test_no_label_is_seen_before_it_would_be_known(planned):
    trained = trained_on(planned, table(1_500), "gcn", time="unit", label_delay=20)
    fold, graph = trained.data.fold(), trained.model.graph
    assert fold.train.time[fold.train.labelled].max() < fold.valid.time.min() - 20
    ids = Batch.of_stored(graph.rows, np.arange(1_500), graph).links.ids
    ages = (graph.rows.time[:, None] - graph.rows.time[ids])[ids >= 0]
    assert 20 < ages.min() < 23
    assert len(graph.rows.labelled) == 1_500


@pytest.mark.parametrize(
    ("data", "message"), [({}, "needs a time"), ({"time": "unit"}, "a number")]
)
def test_a_delay_must_suit_the_time_column(data, message, planned):
    with pytest.raises(InputError, match=message):
        trained_on(planned, table(100), label_delay="3d", **data)
