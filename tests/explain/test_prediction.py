import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tabgraph import InputError, TabGraphClassifier
from tabgraph.explain.prediction import DONORS, attention, without_edges
from tabgraph.members.base import Batch


def test_neighbours_are_training_rows_with_their_own_keys_and_labels(classifier, regressor):
    for case in (classifier, regressor):
        found = case.model.explain(case.new[:20], neighbours=16).neighbours
        rows = found["training_row"].to_numpy()
        assert found["key"].to_list() == case.X["id"][rows].to_list()
        assert found["label"].to_list() == case.y[rows].tolist()
        weights = found["weight"].to_numpy().reshape(20, 16)
        np.testing.assert_allclose(weights.sum(1), 1, rtol=1e-5)
        assert (np.diff(weights) <= 0).all()


def test_the_explained_prediction_is_the_prediction(each):
    found = each.model.explain(each.new[:70]).predictions
    assert found["row"].to_list() == list(range(70))
    assert found["prediction"].to_list() == pytest.approx(
        each.model.predict(each.new[:70]).tolist()
    )


def test_a_columns_effect_is_what_swapping_it_in_the_table_does(regressor):
    model, row = regressor.model, regressor.new[:1]
    donors = regressor.X[model.model_.graph.rows.sample(DONORS).position]
    for column, value, effect in model.explain(row).columns.drop("row").iter_rows():
        swapped = pl.concat([row] * DONORS).with_columns(donors[column])
        assert effect == pytest.approx(
            model.predict(row)[0] - model.predict(swapped).mean(), abs=1e-3
        )
        assert row[column].dtype.to_python()(value) == row[column].item()


def test_the_top_column_is_one_that_decides_the_label(each):
    top = each.model.explain(each.new[:60], columns=1).columns["column"]
    assert top.is_in(["x", "side"]).mean() > 0.9


def test_the_heaviest_neighbours_move_predictions_more_than_random_ones(classifier):
    model = classifier.model.model_
    batch = Batch.of_new(model.encoder.encode_features(classifier.new), model.graph)
    weights = attention(model, batch)

    def shift(priority):
        dropped = (-priority).argsort(1).argsort(1) < 3
        return abs(
            model.batch_predictions(without_edges(batch, dropped)) - model.batch_predictions(batch)
        )

    assert (
        shift(weights).mean() > 1.5 * shift(np.random.default_rng(0).random(weights.shape)).mean()
    )


def test_a_neighbour_of_another_class_counts_against_the_prediction(classifier):
    found = classifier.model.explain(classifier.new[:100], columns=0)
    joined = found.neighbours.join(found.predictions, "row")
    agrees = joined["label"] == joined["prediction"]
    assert joined.filter(~agrees)["effect"].mean() < 0 < joined.filter(agrees)["effect"].mean()


def test_an_explanation_does_not_depend_on_the_other_rows(each):
    alone, among = each.model.explain(each.new[66:67]), each.model.explain(each.new[:68])
    for name, frame in vars(alone).items():
        expected = getattr(among, name).filter(row=66).drop("row")
        assert_frame_equal(frame.drop("row"), expected, abs_tol=1e-3)


def test_no_neighbours_means_no_training_row_in_the_json(classifier):
    hidden, shown = (classifier.model.explain(classifier.new[:2], n).as_json() for n in (0, 3))
    assert [json.loads(text)["neighbours"] for text in hidden] == [[], []]
    assert "r0-" not in "".join(hidden)
    assert json.loads(shown[1])["neighbours"][2]["key"].startswith("r0-")


def test_a_model_with_no_row_graph_explains_by_columns_alone(graphless):
    found = graphless.model.explain(graphless.new[:3], columns=2)
    assert (found.neighbours.height, found.columns.height) == (0, 6)


def test_no_rows_give_empty_frames(each):
    assert each.model.explain(each.new[:0]).as_json().is_empty()


def test_a_negative_count_is_refused(classifier):
    with pytest.raises(InputError, match="negative"):
        classifier.model.explain(classifier.new, neighbours=-1)


def test_far_rows_are_unfamiliar(classifier):
    far = classifier.new.with_columns(x=pl.col("x") + 30)
    usual, unusual = (classifier.model.unfamiliarity(X) for X in (classifier.new, far))
    assert 0.7 < usual.mean() < 1.4
    assert unusual.min() > usual.max()


def test_a_wide_table_is_explained_through_a_shortlist():
    X = np.random.default_rng(0).normal(size=(200, 300))
    X[:, 271] += 8 * (y := np.arange(200) % 2)
    model = TabGraphClassifier("gcn", "fast").fit(X, y)
    assert model.explain(X[:2], columns=1).columns["column"].to_list() == ["x271"] * 2
    importance = model.column_importance(X[:30], y[:30])
    assert importance["column"][0] == "x271"
    assert importance["shift"].null_count() == 300 - 256
