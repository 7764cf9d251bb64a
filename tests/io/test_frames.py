from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

from tabgraph import InputError
from tabgraph.io.frames import to_frame


def test_pandas_columns_of_every_sort():
    columns = {
        0: pd.array([1, None], "Int64"),
        "category": pd.Categorical([7, None]),
        "mixed": pd.Series([1, "a"], dtype=object),
        "gaps": pd.Series(["a", np.nan], dtype=object),
        "text": ["a", None],
        "when": pd.to_datetime(["2024-01-31", None]),
        "flag": pd.array([True, None], "boolean"),
        "half": np.array([1, 2], np.float16),
        "sparse": pd.arrays.SparseArray([0, 2]),
        "month": pd.period_range("2024-01", periods=2, freq="M"),
    }
    frame = to_frame(pd.DataFrame(columns).set_index(pd.Index([9, 3])))
    assert frame.columns == [str(name) for name in columns]
    assert frame["category"].dtype == pl.Categorical
    assert frame.rows() == [
        (1, "7", "1", "a", "a", datetime(2024, 1, 31), True, 1, 0, "2024-01"),
        (None, None, "a", None, None, None, None, 2, 2, "2024-02"),
    ]


@pytest.mark.parametrize(
    "rows",
    [
        [[1.5, "a"], [None, "b"]],
        np.array([[1.5, "a"], [np.nan, "b"]], object),
        np.ma.array([[1.5, "a"], [0, "b"]], object, mask=[[0, 0], [1, 0]]),
        [{"x0": 1.5, "x1": "a"}, {"x1": "b"}],
        {"x0": [1.5, None], "x1": ["a", "b"]},
    ],
)
def test_arrays_and_lists_keep_each_column_s_type(rows):
    assert to_frame(rows).to_dict(as_series=False) == {"x0": [1.5, None], "x1": ["a", "b"]}


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones(3), "Expected 2D array"),
        ([[1, 2], [3]], "Expected 2D array"),
        (np.ones((3, 0)), r"0 feature\(s\)"),
        (np.ones((2, 2), complex), "Complex"),
        (scipy.sparse.coo_array((100_000, 20_000)), "too large to make dense"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), "'1' is repeated"),
        (np.ones((1, 25_001)), "at most 25,000 columns"),
    ],
)
def test_refusals(X, message):
    with pytest.raises(InputError, match=message):
        to_frame(X)
