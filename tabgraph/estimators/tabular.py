"""The classifier and the regressor."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from tabgraph.config import Settings, make_settings
from tabgraph.config.data import TaskKind
from tabgraph.config.presets import Preset
from tabgraph.data.metrics import chosen_classes
from tabgraph.data.rows import Rows
from tabgraph.estimators.explaining import Explaining
from tabgraph.estimators.inputs import (
    WEIGHT,
    input_names,
    prediction_table,
    training_table,
    validation_table,
    warn_of_unused,
)
from tabgraph.io.frames import array_names
from tabgraph.members.table2graph.interactions import ColumnLinks
from tabgraph.model.input_check import FEWEST_ROWS, check_inputs, sampled_positions
from tabgraph.model.intervals import interval_levels, quantile_levels
from tabgraph.model.model import Model
from tabgraph.pipeline import plan
from tabgraph.pipeline.steps import InProcess, Table


class TabGraphEstimator(Explaining, BaseEstimator):
    """The parameters and methods that the classifier and the regressor share.

    Parameters
    ----------
    model : str or sequence of str, default="auto"
        The members of the blend: "gcn", "table2graph", "ridge", "trees" or several of them.
        "auto" chooses for the table.
    preset : {"fast", "default", "best", "paper"}, default="default"
        A starting point for the other settings: less training, more, or the methods as published.
    random_state : int or None, default=0
        The seed. None means 0.
    objective : str or None, default=None
        For numbers: "squared", "absolute", "poisson" or "tweedie". None predicts the mean, with a
        log link where the target piles up at zero.
    metric : str or None, default=None
        What the model is judged by, such as "roc_auc", "f1", "recall_at_precision_90" or "mae".
        For two classes, `predict` takes the cut on the probability that is best for it.
    time_limit : float or None, default=None
        Seconds for `fit`. All but reading the table shrinks to fit, and `summaries_` says how.
    device : str, default="auto"
        Where to train: "cpu", "cuda" or "cuda:N". "auto" takes CUDA if torch finds it.
    key : str or None, default=None
        A column of X that names each row. It is no feature.
    group : str or None, default=None
        A column of X whose rows are held out together, such as a patient's visits.
    time : str or None, default=None
        A column of X that orders the rows. The newest are held out to judge the model.
    exposure : str or None, default=None
        A column of X, such as years insured, that a count or an amount is proportional to.
    class_weight : "balanced", mapping or None, default=None
        For classes: a weight for each label, or "balanced" to weigh all classes alike.
    threshold : float or None, default=None
        For two classes: a fixed probability above which `predict` gives the second.
    threshold_metric : {"f1", "balanced_accuracy", "accuracy"} or None, default=None
        For two classes: the metric to choose that cut by, if it is not `metric`.
    accept_changes : bool, default=False
        Whether to predict 200 rows or more in which a column that matters has become nearly all
        unknown or missing. Otherwise that is an error.
    verbose : bool, default=False
        Whether `fit` shows its progress, and its notes on the table.
    settings : mapping or None, default=None
        Any other setting, nested as in a settings file: `{"graph": {"k": 32}}`.

    Attributes
    ----------
    objective_ : str
        The objective that it was fitted by, whether given or chosen.
    """

    task: ClassVar[TaskKind]

    def __init__(
        self,
        model: str | Sequence[str] = "auto",
        preset: Preset = "default",
        random_state: int | None = 0,
        *,
        objective: str | None = None,
        metric: str | None = None,
        time_limit: float | None = None,
        device: str = "auto",
        key: str | None = None,
        group: str | None = None,
        time: str | None = None,
        exposure: str | None = None,
        class_weight: Literal["balanced"] | Mapping[Any, float] | None = None,
        threshold: float | None = None,
        threshold_metric: Literal["f1", "balanced_accuracy", "accuracy"] | None = None,
        accept_changes: bool = False,
        verbose: bool = False,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.model = model
        self.preset = preset
        self.random_state = random_state
        self.objective = objective
        self.metric = metric
        self.time_limit = time_limit
        self.device = device
        self.key = key
        self.group = group
        self.time = time
        self.exposure = exposure
        self.class_weight = class_weight
        self.threshold = threshold
        self.threshold_metric = threshold_metric
        self.accept_changes = accept_changes
        self.verbose = verbose
        self.settings = settings

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, eval_set: tuple[Any, Any] | None = None
    ) -> Self:
        """Learn from a table.

        Parameters
        ----------
        X : polars or pandas frame, array or list of rows
            Numbers, categories, dates and text, with gaps or without.
        y : one column
            The target. A missing value marks an unlabelled row.
        sample_weight : one column or None, default=None
            How much each row counts, in the loss and in the scores.
        eval_set : (X_valid, y_valid) or None, default=None
            Rows that only stop, calibrate and blend. Without them, some rows of X do that first,
            and then join the model.
        """
        table, name = training_table(X, y, sample_weight, self.task)
        validation = None
        if eval_set is not None:
            validation = validation_table(eval_set, table, name, type(self).__name__)
        settings = self._settings(name, sample_weight is not None)
        with tempfile.TemporaryDirectory(prefix="tabgraph-") as scratch:
            run = InProcess(scratch, verbose=self.verbose)
            model = plan.train(Table(rows=table.lazy(), eval_set=validation), settings, run).model
        self.summaries_ = run.summaries
        warn_of_unused(model.encoder, table[name])
        self._unstored = None if model.graph else table
        return self._adopt(model)

    @property
    def adjacency_(self) -> np.ndarray:
        """Table2Graph's matrix, with a row and a column for each input column, in their order."""
        return self._columns().adjacency

    @property
    def interactions_(self) -> pl.DataFrame:
        """The pairs of columns whose interaction held on validation rows, strongest first."""
        return self._columns().pairs(self.model_.encoder.column_names)

    def save(self, folder: Path | str) -> None:
        """Write the model to a folder that `tabgraph.load` and `tabgraph predict` open."""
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
            "exposure": self.exposure,
            "weight": WEIGHT if weighted else None,
            "class_weight": class_weight,
        }
        top = {
            "model": self.model,
            "preset": self.preset,
            "seed": self.random_state,
            "objective": self.objective,
            "metric": self.metric,
            "threshold": self.threshold,
            "device": self.device,
            "time_limit": self.time_limit,
            "threshold_metric": self.threshold_metric,
        }
        return make_settings(
            _given(top),
            self.settings or {},
            {"data": _given(data) | {"test_share": 0}},
        )

    def _adopt(self, model: Model) -> Self:
        self.model_, self.objective_, self._importances = model, model.task.objective, None
        names = input_names(model.encoder.schema)
        self.n_features_in_ = len(names)
        self.__dict__.pop("feature_names_in_", None)
        if names != array_names(len(names)):
            self.feature_names_in_ = np.array(names, object)
        return self

    def _frame(self, X: Any) -> pl.DataFrame:
        check_is_fitted(self)
        return prediction_table(X, self.model_.encoder.schema, type(self).__name__)

    def _rows(self, X: Any) -> Rows:
        frame = self._frame(X)
        if not self.accept_changes and len(frame) >= FEWEST_ROWS:
            sample = frame[sampled_positions(len(frame))]
            check_inputs(self.model_, sample, accept_with="set_params(accept_changes=True)")
        return self.model_.encoder.encode_features(frame)

    def _predictions(self, X: Any) -> np.ndarray:
        rows = self._rows(X)
        return self.model_.predictions(rows)

    def _columns(self) -> ColumnLinks:
        check_is_fitted(self)
        if self.model_.column_links is None:
            raise AttributeError("This model has no column graph: Table2Graph was not trained.")
        return self.model_.column_links

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags


_PARAMETERS = (TabGraphEstimator.__doc__ or "").partition("\n\n")[2].lstrip()


class TabGraphClassifier(ClassifierMixin, TabGraphEstimator):
    __doc__ = f"""Predicts classes by a GCN over similar rows and Table2Graph, blended.

    {_PARAMETERS}"""

    task = "classification"

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class for each row of X, in the order of `classes_`."""
        return self._predictions(X)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class for each row of X, or the second above `threshold_`."""
        rows, model = self._rows(X), self.model_
        parts = map(model.batch_predictions, model.batches(rows))
        return self.classes_[np.concatenate([chosen_classes(p, model.threshold) for p in parts])]

    @property
    def threshold_(self) -> float | None:
        """The cut that was fixed or chosen. With None, the likeliest class is predicted."""
        check_is_fitted(self)
        return self.model_.threshold

    def _adopt(self, model: Model) -> Self:
        self.classes_ = np.array(model.encoder.target.labels)
        return super()._adopt(model)


class TabGraphRegressor(RegressorMixin, TabGraphEstimator):
    __doc__ = f"""Predicts a number by a GCN over similar rows and Table2Graph, blended.

    {_PARAMETERS}"""

    task = "regression"

    def predict(self, X: Any) -> np.ndarray:
        """The expected value for each row of X, or with the objective "absolute" the median."""
        return self._predictions(X)[:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """(rows, 2) lower and upper bounds, between which that share of true values falls."""
        return self.predict_quantiles(X, interval_levels(coverage))

    def predict_quantiles(self, X: Any, quantiles: Sequence[float] | np.ndarray) -> np.ndarray:
        """(rows, quantiles) values, below which those shares of true values fall."""
        levels, rows = quantile_levels(quantiles), self._rows(X)
        return self.model_.quantiles(rows, levels)[1]


def estimator_of(model: Model) -> TabGraphEstimator:
    """A fitted estimator around a trained model."""
    settings, data = model.settings, model.settings.data
    make = TabGraphClassifier if model.task.classes else TabGraphRegressor
    others = settings.only("read", "graph", "gcn", "table2graph", "trees", "variants")
    # The rest of `data` is in the parameters, or comes with `fit`.
    others["data"] = data.model_dump(
        include={"ignore", "kinds", "missing_codes", "shorten_tails", "tweedie_power"}
    )
    if data.weight not in (None, WEIGHT):
        others["data"]["weight"] = data.weight
    estimator = make(
        settings.model,
        settings.preset,
        settings.seed,
        objective=settings.objective,
        metric=settings.metric,
        threshold=settings.threshold,
        key=data.key,
        group=data.group,
        time=data.time,
        exposure=data.exposure,
        class_weight=data.class_weight,
        threshold_metric=settings.threshold_metric,
        settings=others,
    )
    return estimator._adopt(model)


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
