"""The item-graph recommender's settings."""

from typing import Literal

from pydantic import Field

from tabgraph.config.models import MAX_DEGREE, TrainingSettings

Base = Literal["fism", "nais"]


class RecommenderSettings(TrainingSettings):
    """Setting `user` and `item` makes a run train a recommender.

    `samples` is the paper's s, and `lambda1` to `lambda3` its λ1 to λ3.
    """

    user: str | None = None
    item: str | None = None
    k: int = Field(10, ge=1)
    base: Base = "fism"
    graph: bool = True
    width: int = Field(128, ge=1)
    neighbours: int = Field(64, ge=1, le=MAX_DEGREE)
    learning_rate: float = Field(0.01, gt=0)
    weight_decay: float = Field(0.3, ge=0)
    samples: int = Field(1, ge=1)
    lambda1: float = Field(0, ge=0)
    lambda2: float = Field(0, ge=0)
    lambda3: float = Field(1e-4, ge=0)
    validation_share: float = Field(0.05, ge=0, lt=0.5)
    test_share: float = Field(0.05, ge=0, lt=0.5)
