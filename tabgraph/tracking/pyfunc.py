"""What MLflow loads and serves: raw rows in, the columns of `tabgraph predict` out."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pandas as pd
import polars as pl
from mlflow.exceptions import MlflowException

from tabgraph.errors import InputError
from tabgraph.explain import prediction
from tabgraph.families import load_model
from tabgraph.io.read import to_frame
from tabgraph.model.model import Model
from tabgraph.model.predictor import Predictor

_SHOWN_NEIGHBOURS = 5


@dataclass(frozen=True)
class Served:
    model: Predictor

    def predict(self, rows: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            return self._answers(to_frame(rows), **params or {}).to_pandas().set_axis(rows.index)
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None

    def _answers(
        self, rows: pl.DataFrame, explain: bool = False, unfamiliarity: bool = False
    ) -> pl.DataFrame:
        answers = self.model.predict(rows, unfamiliarity=unfamiliarity)
        if not (explain and isinstance(self.model, Model)):
            return answers
        # Only the server's owner can choose to show training rows, never a request.
        neighbours = _SHOWN_NEIGHBOURS * (os.environ.get("TABGRAPH_REVEAL_TRAINING_ROWS") == "1")
        explanation = prediction.explain(self.model, rows, neighbours=neighbours)
        return answers.with_columns(explanation=explanation.as_json())


def _load_pyfunc(folder: str) -> Served:
    # MLflow's server has no setting for how it reads CSV, and by default turns the code 007 into
    # 7 and the category "None" into a gap. The model's schema must see the cells as they came.
    if server := sys.modules.get("mlflow.pyfunc.scoring_server"):
        server.parse_csv_input = _cells_as_text  # type: ignore[attr-defined]
    model = load_model(Path(folder))
    model.warm_up()
    return Served(model)


def _cells_as_text(csv_input: IO[str], schema: object = None) -> pd.DataFrame:
    try:
        return pd.read_csv(csv_input, dtype=str, keep_default_na=False, na_values=[""])
    except ValueError as error:
        raise MlflowException.invalid_parameter_value(f"Unreadable CSV: {error}") from None
