"""The graph and the members. A setting left at None is chosen from the table's size."""

import re
from typing import Any, Literal

from pydantic import Field

from tabgraph.config.section import Section

Sparsifier = Literal["knn", "mutual_knn", "weighted_epsilon", "epsilon"]
MAX_DEGREE = 256


class GraphSettings(Section):
    """The similarity graph. `k` also caps an ε-graph's degree; 0 trains with no graph."""

    k: int = Field(16, ge=0, le=MAX_DEGREE)
    sparsifier: Sparsifier = "knn"
    gamma: float | None = Field(None, gt=0)
    epsilon: float | None = Field(None, gt=0, lt=1)
    recall: float | None = Field(None, gt=0, le=1)
    metric: Literal["learned", "euclidean"] = "learned"


class TrainingSettings(Section):
    """What the training loop needs. `effort` scales the training that is chosen by size."""

    epochs: float | None = Field(None, gt=0)
    effort: float = Field(1, gt=0)
    batch_size: int | None = Field(None, ge=1)
    learning_rate: float | None = Field(None, gt=0)
    weight_decay: float = Field(0.02, ge=0)
    schedule: Literal["cycle", "constant"] = "cycle"


class NetworkSettings(TrainingSettings):
    """`half_life` is how soon a row's weight fades with its age, in validation spans."""

    half_life: float | None = Field(None, gt=0)


class GcnSettings(NetworkSettings):
    architecture: Literal["vote", "paper"] = "vote"
    layers: int = Field(2, ge=1, le=8)
    width: int | None = Field(None, ge=1)
    members: int | None = Field(None, ge=1)
    dropout: float | None = Field(None, ge=0, lt=1)
    fanout: int | None = Field(None, ge=1)
    early_fanout: int | None = Field(None, ge=1)
    contrastive_weight: float = Field(0.05, ge=0)
    temperature: float = Field(0.2, gt=0)


class Table2GraphSettings(NetworkSettings):
    """`samples` is the paper's s, and `lambda1` to `lambda3` its λ1 to λ3."""

    architecture: Literal["gated", "paper"] = "gated"
    graph: Literal["learned", "complete"] = "learned"
    layers: int = Field(2, ge=1, le=8)
    width: int = Field(16, ge=1)
    members: int | None = Field(None, ge=1)
    dropout: float | None = Field(None, ge=0, lt=1)
    curve_pace: float | None = Field(None, gt=0)
    samples: int = Field(1, ge=1)
    lambda1: float = Field(0.01, ge=0)
    lambda2: float = Field(1e-5, ge=0)
    lambda3: float = Field(1e-4, ge=0)


class TreeSettings(Section):
    """`rounds` is the most: validation rows stop the boosting. `effort` scales it if unset."""

    rounds: int | None = Field(None, ge=1)
    effort: float = Field(1, gt=0)
    learning_rate: float | None = Field(None, gt=0, le=1)
    depth: int = Field(6, ge=1, le=10)


class Variants(Section):
    """More members of a kind. Each entry has the settings in which it differs from the first."""

    gcn: tuple[dict[str, Any], ...] = ()
    table2graph: tuple[dict[str, Any], ...] = ()
    trees: tuple[dict[str, Any], ...] = ()


def variant_of(member: str) -> tuple[str, int]:
    """A member's kind, and its number among them: `gcn` is the first, and `gcn_2` the second."""
    found = re.fullmatch(rf"({'|'.join(Variants.model_fields)})_(\d+)", member)
    return (found[1], int(found[2])) if found else (member, 1)
