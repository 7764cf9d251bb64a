"""What every tabular network has in common."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tabgraph.config.models import TrainingSettings
from tabgraph.config.section import Section
from tabgraph.data.rows import Rows, spans
from tabgraph.graph.origins import Origins
from tabgraph.graph.rowgraph import Links, RowGraph, take_links
from tabgraph.members.neural.layers import FeatureEmbedding
from tabgraph.members.neural.losses import task_losses

PRIOR = 20.0


class Shape(Section):
    """The sizes that a network is built from."""

    rows: int
    numbers: int
    levels: list[int]
    outputs: int  # the classes, or 1 for a value
    curved: int
    knots: int
    dimensions: int  # of the row graph's space
    nodes: list[int]  # the column node of each number, then of each category


class Batch(NamedTuple):
    rows: Rows
    links: Links | None = None
    graph: RowGraph | None = None

    @classmethod
    def of_new(cls, rows: Rows, graph: RowGraph | None, origins: Origins | None = None) -> "Batch":
        return cls(rows, graph.links(rows, origins) if graph else None, graph)

    @classmethod
    def of_stored(cls, rows: Rows, positions: np.ndarray, graph: RowGraph | None) -> "Batch":
        return cls(rows[positions], graph.stored_links(positions) if graph else None, graph)

    def take(self, which: slice | np.ndarray) -> "Batch":
        return Batch(self.rows[which], self.links and take_links(self.links, which), self.graph)


class Output(NamedTuple):
    heads: list[Tensor]  # each (members, rows, outputs): logits, or standardised values
    hidden: Tensor  # (rows, width)
    attention: Tensor | None = None  # (rows, edges) the weight that each neighbour was given


class Network(nn.Module, ABC):
    chunk: ClassVar[int] = 1_024  # rows at a time; small enough to stay in the cache
    trust: tuple[float, ...] = (1.0,)  # each head's weight before validation rows are seen
    settings: TrainingSettings

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape

    @abstractmethod
    def forward(self, batch: Batch) -> Output: ...

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor: ...

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(next(self.parameters()).device)

    def task_loss(self, outputs: Tensor, rows: Rows) -> Tensor:
        """The weighted mean over rows, and over the members, which learn independently."""
        weight = self.tensor(rows.weight)
        return (task_losses(outputs, self.tensor(rows.target)) * weight).mean() / weight.mean()

    def penalised(self, loss: Tensor, embedding: FeatureEmbedding) -> Tensor:
        """Add a Gaussian prior on the sparse embeddings, which fades as rows become many."""
        noise = loss.detach() if self.shape.outputs == 1 else 1
        return loss + PRIOR * noise / self.shape.rows * embedding.penalty()

    @torch.inference_mode()
    def heads(self, batch: Batch) -> np.ndarray:
        """(rows, heads, outputs): the mean of the members' values, or the log of their mean
        probabilities."""
        parts = [
            torch.stack([_mean(head) for head in self(batch.take(span)).heads], dim=1).cpu()
            for span in spans(len(batch.rows), self.chunk)
        ]
        return torch.cat(parts).numpy()


def _mean(members: Tensor) -> Tensor:
    if members.shape[-1] == 1:
        return members.mean(0)
    return (members.softmax(-1).mean(0) + 1e-9).log()
