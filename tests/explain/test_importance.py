import numpy as np
import pytest
from sklearn.metrics import mean_squared_error

from tabgraph import InputError
from tabgraph.explain.swaps import swapped_outputs
from tabgraph.model.model import Model


def test_the_columns_that_decide_the_label_come_first(each):
    for arguments in ((), (each.new,), (each.new, each.new_y)):
        found = each.model.column_importance(*arguments)
        assert set(found["column"][:2]) == {"x", "side"}
        assert sorted(found["column"]) == sorted(each.X.columns)
        assert found.filter(column="constant")["shift"].item() == 0
        assert ("loss_increase" in found.columns) == (len(arguments) != 1)


def test_it_agrees_with_shuffling_the_table(regressor):
    model, X, y = regressor.model, regressor.new, regressor.new_y
    shuffled = [X.with_columns(X["x"].shuffle(seed)) for seed in range(6)]
    losses = [mean_squared_error(y, model.predict(table)) for table in (X, *shuffled)]
    found = model.column_importance(X, y).row(0, named=True)
    assert found["loss_increase"] == pytest.approx(np.mean(losses[1:]) - losses[0], rel=0.12)
    assert 0 < found["error"] < 0.2 * found["loss_increase"]


def test_one_row_cannot_be_shuffled(classifier):
    with pytest.raises(InputError, match="two rows"):
        classifier.model.column_importance(classifier.new[:1])


def test_a_row_that_a_swap_leaves_as_it_was_is_not_predicted_again(classifier, monkeypatch):
    model, predicted, predict = classifier.model.model_, [], Model.batch_outputs
    rows = model.encoder.encode_features(classifier.new)
    outputs, side = model.outputs(rows), classifier.new["side"]
    expected = model.outputs(model.encoder.encode_features(classifier.new.with_columns(side[::-1])))

    def counting(self, batch):
        predicted.append(len(batch.rows))
        return predict(self, batch)

    monkeypatch.setattr(Model, "batch_outputs", counting)
    column, unstored = np.array([model.encoder.column_names.index("side")]), np.full(len(rows), -1)
    (found,) = swapped_outputs(model, rows, unstored, rows[::-1], column, outputs=outputs)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert sum(predicted) == (side != side[::-1]).sum() < len(rows)
