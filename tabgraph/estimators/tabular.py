"""The classifier and the regressor."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from tabgraph.config import Settings, make_settings
from tabgraph.config.presets import Preset
from tabgraph.config.data import Task
from tabgraph.estimators.explaining import Explaining
from tabgraph.estimators.inputs import (
    WEIGHT,
    input_names,
    prediction_table,
    training_table,
    validation_table,
)
from tabgraph.io.frames import array_names
from tabgraph.model.blend import chosen_classes
from tabgraph.model.columns import ColumnLinks
from tabgraph.model.model import Model
from tabgraph.pipeline.fit import fit


class TabGraphEstimator(Explaining, BaseEstimator):
    """A GCN over similar rows and Table2Graph over the columns, blended on validation rows.

    `key`, `group` and `time` name columns of X. `settings` takes any other setting, nested as in
    a settings file: `{"graph": {"k": 32}}`.
    """

    task: ClassVar[Task]

    def __init__(
        self,
        model: Literal["auto", "gcn", "table2graph"] = "auto",
        preset: Preset = "default",
        random_state: int | None = 0,
        *,
        time_limit: float | None = None,
        device: str = "auto",
        key: str | None = None,
        group: str | None = None,
        time: str | None = None,
        class_weight: Literal["balanced"] | Mapping[Any, float] | None = None,
        threshold_metric: Literal["f1", "balanced_accuracy", "accuracy"] | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.model = model
        self.preset = preset
        self.random_state = random_state
        self.time_limit = time_limit
        self.device = device
        self.key = key
        self.group = group
        self.time = time
        self.class_weight = class_weight
        self.threshold_metric = threshold_metric
        self.settings = settings

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, eval_set: tuple[Any, Any] | None = None
    ) -> Self:
        """A missing `y` marks an unlabelled row.

        The rows of `eval_set` only stop, calibrate and blend. Without it, a fifth of X does that,
        and afterwards joins the graph.
        """
        table, name = training_table(X, y, sample_weight, self.task)
        validation = None
        if eval_set is not None:
            validation = validation_table(eval_set, table, name, type(self).__name__)
        settings = self._settings(name, sample_weight is not None)
        model, self.summaries_ = fit(table.lazy(), settings, validation=validation)
        self._unstored = None if model.graph else table
        return self._adopt(model)

    @property
    def adjacency_(self) -> np.ndarray:
        """Table2Graph's matrix, with a row and a column for each input column, in their order."""
        return self._columns().adjacency

    @property
    def interactions_(self) -> pl.DataFrame:
        """The pairs of columns whose interaction held on validation rows, strongest first."""
        return self._columns().pairs(self.model_.column_names)

    def save(self, folder: Path | str) -> None:
        check_is_fitted(self)
        self.model_.save(folder)

    def _settings(self, target: str, weighted: bool) -> Settings:
        class_weight = self.class_weight
        if isinstance(class_weight, Mapping):
            class_weight = {str(label): weight for label, weight in class_weight.items()}
        data = {
            "target": target,
            "task": self.task,
            "key": self.key,
            "group": self.group,
            "time": self.time,
            "weight": WEIGHT if weighted else None,
            "class_weight": class_weight,
        }
        top = {
            "model": self.model,
            "preset": self.preset,
            "seed": self.random_state,
            "device": self.device,
            "time_limit": self.time_limit,
            "threshold_metric": self.threshold_metric,
        }
        return make_settings(
            _given(top) | {"data": {"validation_share": 0.2}},
            self.settings or {},
            {"data": _given(data) | {"test_share": 0}},
        )

    def _adopt(self, model: Model) -> Self:
        self.model_ = model
        names = input_names(model.encoder.schema)
        self.n_features_in_ = len(names)
        self.__dict__.pop("feature_names_in_", None)
        if names != array_names(len(names)):
            self.feature_names_in_ = np.array(names, object)
        return self

    def _frame(self, X: Any) -> pl.DataFrame:
        check_is_fitted(self)
        return prediction_table(X, self.model_.encoder.schema, type(self).__name__)

    def _outputs(self, X: Any) -> np.ndarray:
        frame = self._frame(X)
        return self.model_.outputs(self.model_.encoder.encode_features(frame))

    def _columns(self) -> ColumnLinks:
        check_is_fitted(self)
        if self.model_.columns is None:
            raise AttributeError("This model has no column graph: Table2Graph was not trained.")
        return self.model_.columns

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class TabGraphClassifier(ClassifierMixin, TabGraphEstimator):
    task = "classification"

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._outputs(X)

    def predict(self, X: Any) -> np.ndarray:
        probabilities = self._outputs(X)
        return self.classes_[chosen_classes(probabilities, self.model_.threshold)]

    def _adopt(self, model: Model) -> Self:
        self.classes_ = np.array(model.encoder.target.labels)
        return super()._adopt(model)


class TabGraphRegressor(RegressorMixin, TabGraphEstimator):
    task = "regression"

    def predict(self, X: Any) -> np.ndarray:
        return self._outputs(X)[:, 0]


def estimator_of(model: Model) -> TabGraphEstimator:
    """A fitted estimator around a trained model."""
    settings, data = model.settings, model.settings.data
    make = TabGraphClassifier if model.encoder.classes else TabGraphRegressor
    estimator = make(
        settings.model,
        settings.preset,
        settings.seed,
        key=data.key,
        group=data.group,
        time=data.time,
        class_weight=data.class_weight,
        settings=settings.model_dump(include={"graph", "gcn", "table2graph"}),
    )
    return estimator._adopt(model)


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
