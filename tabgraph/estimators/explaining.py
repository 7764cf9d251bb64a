"""What a fitted estimator can say about its predictions, its columns and its labels."""

from typing import Any

import numpy as np
import polars as pl
from sklearn.utils.validation import check_is_fitted

from tabgraph.data.rows import spans
from tabgraph.errors import InputError
from tabgraph.estimators.inputs import by_input, training_table
from tabgraph.explain.importance import column_importance, table_importance
from tabgraph.explain.prediction import Explanation, explain
from tabgraph.explain.suspects import stored_suspects, table_suspects
from tabgraph.model.model import ROWS_AT_A_TIME, Model


class Explaining:
    model_: Model
    # A model with no row graph stores no rows, so its estimator keeps those of `fit`.
    _unstored: pl.DataFrame | None = None
    _importances: np.ndarray | None = None

    def explain(self, X: Any, neighbours: int = 5, columns: int = 5) -> Explanation:
        """For each row, the training rows that weighed most and the columns that mattered most."""
        frame = self._frame(X)
        return explain(self.model_, frame, neighbours, columns)

    def column_importance(self, X: Any = None, y: Any = None) -> pl.DataFrame:
        """What shuffling each column does, on these rows or else on the training rows."""
        if (table := self._given_or_kept(X, y)) is not None:
            return table_importance(self.model_, table)
        assert self.model_.graph
        return column_importance(self.model_, self.model_.graph.rows)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column of X's share of the rise in the loss when it is shuffled among training rows.

        It is measured on first use.
        """
        check_is_fitted(self)
        if not self.model_.graph and self._unstored is None:
            raise AttributeError("This model stores no rows: call column_importance(X, y).")
        if self._importances is None:
            rises = dict(self.column_importance()["column", "loss_increase"].fill_null(0).rows())
            found = by_input(rises, self.model_.schema).clip(0)
            self._importances = found / (found.sum() or 1)
        return self._importances

    def embed(self, X: Any) -> np.ndarray:
        """(rows, width) vectors that lie near each other for rows that look alike to the model."""
        frame = self._frame(X)
        batches = self.model_.batches(self.model_.encoder.encode_features(frame))
        return np.concatenate([*map(self.model_.embedding, batches)])

    def suspect_labels(self, X: Any = None, y: Any = None) -> pl.DataFrame:
        """Every labelled row, most suspect first. `row` is its position in X, or in fit's X."""
        if (table := self._given_or_kept(X, y)) is None:
            return stored_suspects(self.model_)
        chunks = (table[span] for span in spans(table.height, ROWS_AT_A_TIME))
        return table_suspects(self.model_, chunks)

    def unfamiliarity(self, X: Any) -> np.ndarray:
        """Each row's mean distance to its nearest training rows; theirs is 1 on average."""
        frame = self._frame(X)
        return self.model_.unfamiliarity(self.model_.encoder.encode_features(frame))

    def _frame(self, X: Any) -> pl.DataFrame:
        raise NotImplementedError

    def _table(self, X: Any, y: Any) -> pl.DataFrame:
        frame, target = self._frame(X), self.model_.task.target
        if y is None:
            return frame
        features = frame.drop(pl.selectors.by_name(target.name, require_all=False))
        table, name = training_table(features, y, None, target.task)
        return table.rename({name: target.name})

    def _given_or_kept(self, X: Any, y: Any) -> pl.DataFrame | None:
        """None stands for the rows that the model stores."""
        if X is not None:
            return self._table(X, y)
        check_is_fitted(self)
        if y is not None:
            raise InputError("y was given without X.")
        if not self.model_.graph and self._unstored is None:
            raise InputError("This model has no row graph, so it stores no rows: pass X and y.")
        return self._unstored
