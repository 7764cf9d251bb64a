"""A wide sparse matrix as a frame: its fullest columns, and one of sparse vectors for the rest."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from scipy import sparse

from tabgraph.data.values.lists import SPARSE
from tabgraph.errors import InputError
from tabgraph.io.frames import to_series

MOST_DENSE = 256
LEAST_FILLED = 0.02  # of the rows, for a column to be one of its own
_REST = re.compile(r"rest_of_(\d+)")


def packed_names(X: Any) -> list[str] | None:
    """The columns to make of X, or None if it is no sparse matrix that is worth keeping so."""
    if not sparse.issparse(X) or X.ndim != 2 or X.shape[1] <= MOST_DENSE:
        return None
    filled = np.bincount(X.nonzero()[1], minlength=X.shape[1])
    fullest = np.sort(np.argsort(-filled, kind="stable")[:MOST_DENSE])
    dense = fullest[filled[fullest] > LEAST_FILLED * X.shape[0]]
    return [*(f"x{i}" for i in dense), f"rest_of_{X.shape[1]}"]


def packed_width(names: Sequence[str]) -> int | None:
    """The width of the matrix that these columns were made of, if they were."""
    found = _REST.fullmatch(names[-1])
    return int(found[1]) if found and all(re.fullmatch(r"x\d+", n) for n in names[:-1]) else None


def pack(X: Any, names: Sequence[str]) -> pl.DataFrame:
    """X, sparse or dense, with the columns that `packed_names` chose."""
    try:
        matrix = sparse.csr_array(X, copy=True)
    except TypeError, ValueError:
        raise InputError("X must be a matrix of numbers, as it was in training.") from None
    matrix.sum_duplicates()
    dense = [int(name[1:]) for name in names[:-1]]
    columns = list(map(to_series, names[:-1], matrix[:, dense].toarray(order="F").T, strict=True))
    matrix.data[np.isin(matrix.indices, dense)] = 0
    matrix.eliminate_zeros()
    entries = pa.StructArray.from_arrays([matrix.indices, matrix.data], ["index", "value"])
    rest = pl.Series(names[-1], pa.LargeListArray.from_arrays(matrix.indptr, entries))
    return pl.DataFrame([*columns, rest.cast(SPARSE)])
