"""The families of model. Flows, tracking, scoring and serving treat them all alike.

Methods import what they need themselves, so that a mistake in a command is found quickly.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tabgraph.config import Settings
from tabgraph.config.run import RunSettings
from tabgraph.data.metrics import metric_named
from tabgraph.errors import InputError
from tabgraph.members.registry import MEMBERS
from tabgraph.model.folder import read_manifest
from tabgraph.plugins import Plugins

if TYPE_CHECKING:
    import polars as pl

    from tabgraph.data.schema import Schema
    from tabgraph.model.predictor import Predictor
    from tabgraph.pipeline.kept_scores import KeptScores
    from tabgraph.pipeline.steps import Runner, Table
    from tabgraph.pipeline.trained import Trained
    from tabgraph.report.evaluation import Evaluation
    from tabgraph.report.figures import Page
    from tabgraph.report.run import RunFacts


class Family(ABC):
    """How one family of model is trained, opened and reported on."""

    next_command: str  # what to try after training, with a `name` and a `table` to fill in

    @abstractmethod
    def subject(self, settings: Settings) -> str | None:
        """What these settings ask it to learn, for the model's name. None if they do not ask."""

    @abstractmethod
    def schema(self, settings: Settings) -> Schema | None:
        """Check the settings, and say how the table is read. None leaves that to inference."""

    def settings_used(self, settings: Settings) -> set[str]:
        """The top-level settings that its training reads."""
        return set(Settings.model_fields) - set(RunSettings.model_fields)

    @abstractmethod
    def train(self, table: Table, settings: Settings, run: Runner) -> Trained:
        """The plan of steps."""

    @abstractmethod
    def load(self, folder: Path) -> Predictor: ...

    @abstractmethod
    def estimator(self, model: Any) -> Any:
        """A fitted estimator around a model."""

    @abstractmethod
    def page(self, trained: Any, run: RunFacts) -> Page:
        """The run's report."""

    def evaluate(self, model: Any, table: pl.LazyFrame) -> Evaluation:
        """Score a saved model on a labelled table."""
        raise InputError(f"A {model.family} model cannot be evaluated.")

    def kept_scores(
        self, model: Any, rows: pl.DataFrame, scores: pl.DataFrame, key: Sequence[str]
    ) -> KeptScores | None:
        """What to keep of these scores until their labels arrive. None if none can be matched."""
        return None


class Tabular(Family):
    """Classifiers and regressors."""

    next_command = "predict {name} {table} --out predictions.csv"

    def subject(self, settings: Settings) -> str | None:
        return settings.data.target

    def schema(self, settings: Settings) -> None:
        for name in settings.named_members:
            MEMBERS.require(name)
        if settings.objective:
            from tabgraph.data.task import TASKS

            TASKS.require(settings.objective)
        if settings.metric:
            metric_named(settings.metric)

    def settings_used(self, settings: Settings) -> set[str]:
        members = [MEMBERS[name] for name in settings.named_members]
        unused = {"recommender"}
        if "auto" not in ([settings.model] if isinstance(settings.model, str) else settings.model):
            unused |= set(MEMBERS.names()).difference(*(member.sections for member in members))
            unused |= set() if any(member.uses_graph for member in members) else {"graph"}
        return super().settings_used(settings) - unused

    def train(self, table: Table, settings: Settings, run: Runner) -> Trained:
        from tabgraph.pipeline import plan

        return plan.train(table, settings, run)

    def load(self, folder: Path) -> Predictor:
        from tabgraph.model.model import Model

        return Model.load(folder)

    def estimator(self, model: Any) -> Any:
        from tabgraph.estimators.tabular import estimator_of

        return estimator_of(model)

    def page(self, trained: Any, run: RunFacts) -> Page:
        from tabgraph.report.tabular import tabular_page

        return tabular_page(trained, run)

    def evaluate(self, model: Any, table: pl.LazyFrame) -> Evaluation:
        from tabgraph.report.evaluation import evaluate_tabular

        return evaluate_tabular(model, table)

    def kept_scores(
        self, model: Any, rows: pl.DataFrame, scores: pl.DataFrame, key: Sequence[str]
    ) -> KeptScores | None:
        from tabgraph.pipeline.kept_scores import KeptScores

        return KeptScores.of(model, rows, scores, key)


FAMILIES: Plugins[Family] = Plugins(
    "tabgraph.families",
    recommender="tabgraph.recommend.family:Recommending",
    tabular="tabgraph.families:Tabular",
)


def family_of(settings: Settings) -> Family:
    """The family that the settings ask to train."""
    for name in FAMILIES.names():
        if (family := FAMILIES[name]()).subject(settings):
            return family
    raise InputError("Name the column to predict: give --target, or 'data.target'.")


def load_model(folder: Path | str) -> Predictor:
    """Open a saved model of any family."""
    return FAMILIES[read_manifest(Path(folder))["kind"]]().load(Path(folder))
