"""Progress, importances and embeddings."""

import numpy as np
import polars as pl
import pytest
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import tabgraph
from tabgraph import TabGraphClassifier, TabGraphRegressor

X = np.random.default_rng(0).normal(size=(600, 4))
Y = X[:, 2] + 0.5 * X[:, 0]


def test_importances_are_in_the_order_of_the_columns_and_follow_a_refit():
    frame = pl.DataFrame(X, orient="row").with_row_index("id")
    model = TabGraphRegressor("ridge", key="id").fit(frame, Y, sample_weight=np.ones(600))
    np.testing.assert_allclose(model.feature_importances_, [0, 0.2, 0, 0.8, 0], atol=0.05)
    assert model.fit(frame, X[:, 3]).feature_importances_.argmax() == 4
    selector = SelectFromModel(TabGraphRegressor("ridge"), threshold=0.1).fit(X, Y)
    assert selector.get_support().tolist() == [True, False, True, False]


def test_rows_of_a_class_are_embedded_together(tmp_path):
    model = TabGraphClassifier("gcn", "fast", settings={"gcn": {"epochs": 4}})
    vectors = model.fit(X[:400], Y[:400] > 0).embed(X[400:])
    assert cross_val_score(KNeighborsClassifier(), vectors, Y[400:] > 0).mean() > 0.85
    model.save(tmp_path)
    np.testing.assert_allclose(tabgraph.load(tmp_path).embed(X[407:408])[0], vectors[7], atol=1e-4)


@pytest.mark.parametrize("verbose", [False, True])
def test_fit_is_silent_unless_asked(verbose, capsys):
    TabGraphRegressor("ridge", verbose=verbose).fit(X, Y)
    shown = capsys.readouterr().err
    assert "ridge: done in" in shown if verbose else not shown
