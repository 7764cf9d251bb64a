"""From `X`, `y` and `sample_weight` to the one table that the stages take."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from sklearn.exceptions import DataConversionWarning

from tabgraph.config.data import Task
from tabgraph.data.encode import Encoder
from tabgraph.data.names import counted, listed, respellings
from tabgraph.data.schema import Schema
from tabgraph.errors import InputError
from tabgraph.io.frames import array_names, as_array, to_frame, to_series
from tabgraph.io.sparse import pack, packed_names, packed_width

WEIGHT = "sample_weight"


def training_table(X: Any, y: Any, weight: Any, task: Task) -> tuple[pl.DataFrame, str]:
    """The table to train on, and the name that its target has there."""
    features = pack(X, names) if (names := packed_names(X)) else to_frame(X)
    if _is_numbered(X) and list(X.columns) == list(range(features.width)):
        features = features.rename("x{}".format)
    if not features.height or not features.width:
        raise InputError(f"Found a table of shape {features.shape}: there is nothing to train on.")
    labels = _column(y, "y", features.height)
    if task == "classification" and labels.dtype.is_float():
        values = labels.drop_nulls().drop_nans()
        if (values % 1 != 0).any() and values.is_finite().all():
            raise InputError("Unknown label type: continuous. TabGraphRegressor predicts numbers.")
    name = _target_name(features, y, labels)
    if task == "classification" and labels.dtype in (pl.String, pl.Categorical):
        # As an Enum, each label is a class as it is given: neither merged nor taken for missing.
        labels = labels.cast(pl.String).replace("", None)
        labels = labels.cast(pl.Enum(labels.drop_nulls().unique().sort()))
    table = features.hstack([labels.alias(name)])
    if weight is not None:
        if WEIGHT in table.columns:
            raise InputError(f"X has a column {WEIGHT!r}; drop it, or pass no {WEIGHT}.")
        table = table.hstack([_column(weight, WEIGHT, features.height)])
    return table, name


def warn_of_unused(encoder: Encoder, y: pl.Series) -> None:
    """Warn of each column of X and each row that the model does not learn from."""
    left_out, used = defaultdict(list), set(encoder.used_columns.tolist())
    for position, column in enumerate(encoder.schema.columns):
        offered = column.role == "feature" and (column.width or column.is_category)
        if column.reason or (offered and position not in used):
            left_out[column.reason or "it is empty, constant or never repeats"].append(column.name)
    notes = [f"Left out, as {reason}: {listed(names)}." for reason, names in left_out.items()]
    if unlabelled := np.isnan(encoder.target.encode(y)).sum():
        notes.append(f"Unlabelled: {counted(unlabelled, 'row')} with no y.")
    for note in notes:
        warnings.warn(note, UserWarning, stacklevel=3)


def validation_table(
    eval_set: Any, training: pl.DataFrame, target: str, owner: str
) -> pl.DataFrame:
    if isinstance(eval_set, list) and len(eval_set) == 1:
        eval_set = eval_set[0]  # as the boosting libraries take it
    if not isinstance(eval_set, tuple | list) or len(eval_set) != 2:
        raise InputError("eval_set must be one pair, (X_valid, y_valid).")
    names = training.columns[: training.columns.index(target)]
    features = _named(eval_set[0], names, owner).drop(
        pl.selectors.by_name(target, require_all=False)
    )
    if not features.height:
        raise InputError("eval_set has no rows.")
    return features.hstack([_column(eval_set[1], "y_valid", features.height).alias(target)])


def prediction_table(X: Any, schema: Schema, owner: str) -> pl.DataFrame:
    return _named(X, _column_names(schema), owner)


def input_names(schema: Schema) -> list[str]:
    """The columns of X."""
    names = _column_names(schema)
    return array_names(width) if (width := packed_width(names)) else names


def by_input(values: Mapping[str, float], schema: Schema) -> np.ndarray:
    """A value for each column of X. Those in the rest of a sparse matrix share its value."""
    names, own = input_names(schema), _column_names(schema)
    share = values[own[-1]] / max(len(names) - len(own) + 1, 1)
    return np.array([values.get(name, share) for name in names])


def _column_names(schema: Schema) -> list[str]:
    return [c.name for c in schema.columns if (c.name, c.role) != (WEIGHT, "weight")]


def _named(X: Any, names: Sequence[str], owner: str) -> pl.DataFrame:
    """Columns are matched by name if both tables have names, and otherwise by position."""
    if width := packed_width(names):
        _check_width(np.shape(X)[-1], width, owner)
        return pack(X, names)
    frame = to_frame(X)
    trained_on_array = list(names) == array_names(len(names))
    if trained_on_array and _is_numbered(X):
        frame = frame.rename("x{}".format)
    is_array = not hasattr(X, "columns") and frame.columns == array_names(frame.width)
    by_position = is_array or (trained_on_array and set(names).isdisjoint(frame.columns))
    if not by_position:
        return frame.rename(respellings(frame.columns, names))
    _check_width(frame.width, len(names), owner)
    return frame.rename(dict(zip(frame.columns, names, strict=True)))


def _check_width(width: int, expected: int, owner: str) -> None:
    if width != expected:
        raise InputError(
            f"X has {width} features, but {owner} is expecting {expected} features as input."
        )


def _is_numbered(X: Any) -> bool:
    """A pandas frame made from an array, which must give the same model as that array."""
    return hasattr(X, "iloc") and X.columns.dtype.kind == "i"


def _column(values: Any, name: str, rows: int) -> pl.Series:
    if values is None:
        raise InputError("Training requires y to be passed, but the target y is None.")
    if not isinstance(values, pl.Series):
        # Through objects, a pandas categorical of numbers keeps numbers as its labels.
        extension = hasattr(values, "iloc") and not isinstance(values.dtypes, np.dtype)
        values = as_array(values.astype(object) if extension else values)
        if values.ndim == 2 and values.shape[1] == 1:
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=4)
            values = values[:, 0]
        if values.ndim != 1:
            raise InputError(f"{name} should be a 1d array, not one of shape {values.shape}.")
    if len(values) != rows:
        raise InputError(f"X has {rows:,} rows, but {name} has {len(values):,}.")
    return to_series(name, values)


def _target_name(features: pl.DataFrame, y: Any, labels: pl.Series) -> str:
    name = getattr(y, "name", None)
    name = name if isinstance(name, str) and name else "target"
    # The name alone is no proof: y = X["a"] > 0 keeps it.
    if name in features.columns and features[name].to_list() == labels.to_list():
        raise InputError(f"The target {name!r} is also a column of X. Drop it from X.")
    while name in (*features.columns, WEIGHT):
        name += "_"
    return name
