import numpy as np
import pytest

import tabgraph


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_trees_learn_numbers_and_categories_and_are_saved_with_no_pickle(
    classes, customers, tmp_path
):
    table = customers(1_500).drop("id", "churned")
    y = (table["spend"] // 34 + (table["plan"] == "basic")).to_numpy() % (classes or 9)
    make = tabgraph.TabGraphClassifier if classes else tabgraph.TabGraphRegressor
    model = make("trees").fit(table[:1_000], y[:1_000])
    assert model.score(table[1_000:], y[1_000:]) > 0.95
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(
        tabgraph.load(tmp_path / "model").predict(table), model.predict(table)
    )
    assert {f.suffix for f in tmp_path.rglob("*.*")} == {".json", ".npy", ".cbm"}
