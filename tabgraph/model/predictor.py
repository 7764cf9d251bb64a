"""What tracking, scoring and serving ask of a trained model, whatever its family."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, Self

import polars as pl

from tabgraph.data.schema import Schema
from tabgraph.errors import InputError


class Predictor(ABC):
    family: ClassVar[str]  # its name in `FAMILIES`, and in its saved folder
    options: ClassVar[dict[str, bool | float]] = {}  # what a request may set, and the defaults

    @property
    @abstractmethod
    def schema(self) -> Schema:
        """How the rows to predict are read."""

    @property
    @abstractmethod
    def inputs(self) -> tuple[list[str], list[str]]:
        """The columns that a prediction requires, and those that it may be given too."""

    @abstractmethod
    def predict(self, frame: pl.DataFrame, *, unfamiliarity: bool = False) -> pl.DataFrame:
        """One row for each row of the frame, in order."""

    def answer(
        self, frame: pl.DataFrame, *, unfamiliarity: bool = False, interval: float | None = None
    ) -> pl.DataFrame:
        """The predictions and, given an interval's coverage, its `lower` and `upper`."""
        if interval is not None:
            raise InputError(f"A {self.family} model has no intervals.")
        return self.predict(frame, unfamiliarity=unfamiliarity)

    def warm_up(self) -> pl.DataFrame | None:
        """Predict a row of gaps, which compiles what a first request would have to wait for.

        Returns None if the columns of a prediction depend on its request.
        """
        return None

    @abstractmethod
    def save(self, folder: Path | str) -> None: ...

    @classmethod
    @abstractmethod
    def load(cls, folder: Path | str) -> Self: ...
