import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn.exceptions import NotFittedError

import tabgraph
from tabgraph import InputError, TabGraphClassifier
from tabgraph.explain.suspects import table_suspects


def test_wrong_labels_come_first_and_every_row_is_ranked(each):
    ranked = each.model.suspect_labels()
    assert sorted(ranked["row"]) == list(range(len(each.y)))
    assert ranked["suspicion"].is_sorted(descending=True)
    assert ranked["label"].to_list() == each.y[ranked["row"]].tolist()
    assert ranked["key"].to_list() == each.X["id"][ranked["row"]].to_list()
    assert np.isin(ranked["row"][: len(each.wrong)], each.wrong).mean() > 0.8


def test_the_likely_label_is_the_true_one(classifier, regressor):
    top = classifier.model.suspect_labels().head(20)
    assert (top["likely_label"].to_numpy() == classifier.truth[top["row"]]).mean() > 0.9
    top = regressor.model.suspect_labels().head(20)
    assert np.median(abs(top["likely_label"].to_numpy() - regressor.truth[top["row"]])) < 30


def test_a_stored_row_given_again_does_not_vouch_for_itself(classifier):
    again = classifier.model.suspect_labels(classifier.X, classifier.y).sort("row")
    assert_frame_equal(again, classifier.model.suspect_labels().sort("row"), abs_tol=1e-4)


def test_a_corrected_label_is_cleared(classifier):
    row = next(r for r in classifier.model.suspect_labels()["row"] if r in classifier.wrong)
    found = classifier.model.suspect_labels(classifier.X[row], classifier.truth[[row]])
    assert found["suspicion"].item() < 0.3


def test_a_wrong_label_among_new_rows_is_found(classifier):
    row, y = classifier.new["x"].arg_max(), classifier.new_y.copy()
    y[row] = "low right"
    assert classifier.model.suspect_labels(classifier.new, y)["row"][0] == row


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(20, 250))
def test_the_ranking_does_not_depend_on_the_chunks(regressor, size):
    table, model = regressor.new.with_columns(target=regressor.new_y), regressor.model.model_
    whole, chunked = (table_suspects(model, t) for t in ([table], table.iter_slices(size)))
    assert_frame_equal(whole.sort("row"), chunked.sort("row"), abs_tol=1e-3)


def test_keyless_copies_and_weightless_rows_are_ranked_but_unlabelled_ones_are_not():
    X = np.repeat(np.random.default_rng(0).normal(size=(60, 2)), 3, axis=0)
    y = (X[:, 0] > 0).astype(float)
    odd = X[:, 0].argmax() + 1
    y[odd], y[:3] = 0, np.nan
    weight = (np.arange(180) % 10 != 5).astype(float)
    model = TabGraphClassifier("gcn", "fast").fit(X, y, weight)
    for ranked in (model.suspect_labels(), model.suspect_labels(X, y)):
        assert sorted(ranked["row"]) == list(range(3, 180))
        assert ranked["row"][0] == odd
        assert ranked["key"].null_count() == ranked.height


def test_a_loaded_model_ranks_its_rows_or_asks_for_them(classifier, graphless, tmp_path):
    classifier.model.save(tmp_path / "graph")
    loaded = tabgraph.load(tmp_path / "graph")
    assert_frame_equal(loaded.suspect_labels(), classifier.model.suspect_labels())
    graphless.model.save(tmp_path / "none")
    with pytest.raises(InputError, match="pass X and y"):
        tabgraph.load(tmp_path / "none").suspect_labels()


def test_mistakes_are_named(classifier):
    with pytest.raises(NotFittedError):
        TabGraphClassifier().suspect_labels()
    with pytest.raises(InputError, match="needs the column 'target'"):
        classifier.model.suspect_labels(classifier.X)
    with pytest.raises(InputError, match="that the model knows"):
        classifier.model.suspect_labels(classifier.X[:2], pl.Series(["new", None]))
