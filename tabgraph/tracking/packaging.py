"""A saved model wrapped as an MLflow model that loads where tabgraph is not installed."""

import warnings
from importlib import metadata
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import polars as pl
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType
from packaging.requirements import Requirement
from packaging.version import Version

import tabgraph
from tabgraph.model.predictor import Predictor

_NOT_FOR_SERVING = {"boto3", "dask", "deltalake", "optuna", "prefect", "psycopg", "typer"}


def package(model: Predictor, saved: Path, out: Path) -> None:
    """Wrap a model's saved folder, with no pickle. tabgraph is not on PyPI: its source goes too."""
    with warnings.catch_warnings():
        # An example would be a training row, shown to whoever looks at the model.
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        mlflow.pyfunc.save_model(
            str(out),
            loader_module="tabgraph.tracking.pyfunc",
            data_path=str(saved),
            code_paths=[str(Path(tabgraph.__file__).parent)],
            pip_requirements=_requirements(),
            signature=_signature(model),
        )


def _signature(model: Predictor) -> ModelSignature:
    """Inputs are declared as `any`, and read by the model's own schema.

    MLflow's `double` refuses a column of integers, and its `string` one that is all missing.
    """
    (required, optional), example = model.inputs, model.warm_up()
    inputs = [ColSpec(AnyType(), name, required=name in required) for name in required + optional]
    outputs = [ColSpec(AnyType(), "prediction")]
    if example is not None:
        outputs = [ColSpec(_type(dtype), name) for name, dtype in example.schema.items()]
    specs = [
        ParamSpec(name, "boolean" if isinstance(default, bool) else "double", default)
        for name, default in model.options.items()
    ]
    options: Any = ParamSchema(specs) if specs else None
    return ModelSignature(Schema([*inputs]), Schema([*outputs]), options)


def _type(dtype: pl.DataType) -> DataType:
    if dtype.is_numeric():
        return DataType.long if dtype.is_integer() else DataType.double
    return DataType.boolean if dtype == pl.Boolean else DataType.string


def _requirements() -> list[str]:
    """The installed versions, less local labels such as +cpu, which no index need have."""
    declared = map(Requirement, metadata.requires("tabgraph") or [])
    return [
        f"{needed.name}=={Version(metadata.version(needed.name)).public}"
        for needed in declared
        if needed.name not in _NOT_FOR_SERVING
        and (needed.marker is None or needed.marker.evaluate({"extra": ""}))
    ]
