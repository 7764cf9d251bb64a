import numpy as np
from sklearn.linear_model import Ridge

from tabgraph import TabGraphRegressor
from tabgraph.members.ridge import SHRINKAGE


def test_a_wide_table_gets_scikit_learns_ridge_of_all_its_rows():
    features = np.random.default_rng(0).normal(size=(40, 90))
    estimator = TabGraphRegressor("gcn", settings={"gcn": {"epochs": 1}})
    model = estimator.fit(features, features[:, :5].sum(1)).model_
    rows, ridge = model.graph.rows, model.members["ridge"]

    def fitted(numbers):
        return Ridge(SHRINKAGE * numbers.var(0).sum()).fit(numbers, rows.target)

    emphasis = abs(fitted(rows.numbers).coef_)
    expected = fitted(rows.numbers * emphasis)
    assert len(rows) == 40
    np.testing.assert_allclose(ridge.weight[:, 0], emphasis * expected.coef_, atol=1e-5)
    np.testing.assert_allclose(ridge.bias[0], expected.intercept_, atol=1e-5)
