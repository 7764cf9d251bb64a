"""What MLflow loads and serves: raw rows in, the columns of `tabgraph predict` out."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl
from mlflow.exceptions import MlflowException

from tabgraph.errors import InputError
from tabgraph.explain import prediction
from tabgraph.families import load_model
from tabgraph.io.read import to_frame
from tabgraph.model.model import Model
from tabgraph.model.predictor import Predictor
from tabgraph.tracking.bodies import replace_readers

_SHOWN_NEIGHBOURS = 5


@dataclass(frozen=True)
class Served:
    model: Predictor

    def predict(self, rows: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            return _to_pandas(self.answers(to_frame(rows), **params or {})).set_axis(rows.index)
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None

    def answers(
        self,
        rows: pl.DataFrame,
        explain: bool = False,
        unfamiliarity: bool = False,
        interval: float = 0.0,
    ) -> pl.DataFrame:
        """The predictions, with the columns that a request asks for. An interval of 0 is none."""
        answers = self.model.answer(rows, unfamiliarity=unfamiliarity, interval=interval or None)
        if not (explain and isinstance(self.model, Model)):
            return answers
        # Only the server's owner can choose to show training rows, never a request.
        neighbours = _SHOWN_NEIGHBOURS * (os.environ.get("TABGRAPH_REVEAL_TRAINING_ROWS") == "1")
        explanation = prediction.explain(self.model, rows, neighbours=neighbours)
        return answers.with_columns(explanation=explanation.as_json())


def _load_pyfunc(folder: str) -> Served:
    if server := sys.modules.get("mlflow.pyfunc.scoring_server"):
        replace_readers(server)
    model = load_model(Path(folder))
    model.warm_up()
    return Served(model)


def _to_pandas(answers: pl.DataFrame) -> pd.DataFrame:
    """Whole numbers with gaps stay whole, so an id comes back as it was sent."""
    gapped = [column for column in answers if column.dtype.is_integer() and column.has_nulls()]
    exact = {column.name: pd.Series(column.to_list(), dtype=object) for column in gapped}
    return answers.to_pandas().assign(**exact)
