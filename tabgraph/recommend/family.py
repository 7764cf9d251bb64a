"""The recommender, as the rest of tabgraph sees it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tabgraph.config import Settings
from tabgraph.errors import InputError
from tabgraph.families import Family
from tabgraph.io.ids import id_schema

if TYPE_CHECKING:
    import polars as pl

    from tabgraph.data.schema import Schema
    from tabgraph.model.predictor import Predictor
    from tabgraph.pipeline.steps import Runner, Table
    from tabgraph.pipeline.trained import Trained
    from tabgraph.report.evaluation import Evaluation
    from tabgraph.report.figures import Page
    from tabgraph.report.run import RunFacts


class Recommending(Family):
    next_command = "recommend {name} --out recommendations.csv"

    def subject(self, settings: Settings) -> str | None:
        return "recommender" if settings.recommender.user or settings.recommender.item else None

    def schema(self, settings: Settings) -> Schema:
        user, item = settings.recommender.user, settings.recommender.item
        if not (user and item) or settings.data.target:
            raise InputError("A recommender needs both --user and --item, and no --target.")
        return id_schema(user, item)

    def settings_used(self, settings: Settings) -> set[str]:
        return {"preset", "seed", "device", "time_limit", "read", "recommender"}

    def train(self, table: Table, settings: Settings, run: Runner) -> Trained:
        from tabgraph.recommend.training import TrainRecommender

        return run(TrainRecommender(table, settings)).value

    def load(self, folder: Path) -> Predictor:
        from tabgraph.recommend.model import Recommender

        return Recommender.load(folder)

    def estimator(self, model: Any) -> Any:
        from tabgraph.recommend.estimator import recommender_of

        return recommender_of(model)

    def page(self, trained: Any, run: RunFacts) -> Page:
        from tabgraph.recommend.report import recommendation_page

        return recommendation_page(trained.model, run)

    def evaluate(self, model: Any, table: pl.LazyFrame) -> Evaluation:
        from tabgraph.recommend.evaluation import evaluate_recommender

        return evaluate_recommender(model, table)
