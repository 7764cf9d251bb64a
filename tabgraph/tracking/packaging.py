"""A saved model wrapped as an MLflow model that loads where tabgraph is not installed."""

import warnings
from importlib import metadata
from pathlib import Path

import mlflow.pyfunc
import polars as pl
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType
from packaging.requirements import Requirement
from packaging.version import Version

import tabgraph
from tabgraph.model.loading import load_model
from tabgraph.model.model import Model
from tabgraph.recommend.model import Recommender

_NOT_FOR_SERVING = {"boto3", "dask", "optuna", "prefect", "psycopg", "typer"}


def package(saved: Path, out: Path) -> None:
    """tabgraph is not on PyPI, so its source travels with the model. Nothing is pickled."""
    with warnings.catch_warnings():
        # An example would be a training row, shown to whoever looks at the model.
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        mlflow.pyfunc.save_model(
            str(out),
            loader_module="tabgraph.tracking.pyfunc",
            data_path=str(saved),
            code_paths=[str(Path(tabgraph.__file__).parent)],
            pip_requirements=_requirements(),
            signature=_signature(load_model(saved)),
        )


def _signature(model: Model | Recommender) -> ModelSignature:
    """Inputs are declared as `any`, and read by the model's own schema.

    MLflow's `double` refuses a column of integers, and its `string` one that is all missing.
    """
    if isinstance(model, Recommender):
        answer = Schema([ColSpec(AnyType(), "prediction")])
        return ModelSignature(_inputs([model.user], [model.item]), answer)
    schema = model.encoder.schema
    answers = model.predict(pl.DataFrame(schema=dict.fromkeys(schema.inputs, pl.Null)))
    optional = [name for name in (*schema.inputs, *schema.carried) if name not in schema.required]
    return ModelSignature(
        _inputs(schema.required, optional),
        Schema([ColSpec(_type(dtype), name) for name, dtype in answers.schema.items()]),
        ParamSchema([ParamSpec(name, "boolean", False) for name in ("explain", "unfamiliarity")]),
    )


def _inputs(required: list[str], optional: list[str]) -> Schema:
    columns = [ColSpec(AnyType(), name) for name in required]
    return Schema([*columns, *(ColSpec(AnyType(), name, required=False) for name in optional)])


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
