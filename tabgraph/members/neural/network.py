"""What every tabular network has in common."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tabgraph.config.models import NetworkSettings
from tabgraph.config.section import Section
from tabgraph.data.rows import Rows, spans
from tabgraph.data.task import Task
from tabgraph.graph.rowgraph import RowGraph
from tabgraph.members.base import Batch
from tabgraph.members.neural.layers import FeatureEmbedding

PENALTY = 20.0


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
    rated: bool = False  # whether the row graph's network reads the categories' target rates


class Output(NamedTuple):
    heads: list[Tensor]  # each (ensemble, rows, outputs)
    hidden: Tensor  # (rows, width)
    attention: Tensor | None = None  # (rows, edges) the weight that each neighbour was given


class Draw(NamedTuple):
    """The edges that the sampler draws for a row: so many, among its nearest so many."""

    fanout: int
    among: int | None = None


class Network(nn.Module, ABC):
    chunk: ClassVar[int] = 1_024  # rows at a time; small enough to stay in the cache
    prior: tuple[float, ...] = (1.0,)  # each head's weight before validation rows are seen
    settings: NetworkSettings
    here: Tensor  # It moves with the network, and so tells its device.

    def __init__(self, shape: Shape, task: Task) -> None:
        super().__init__()
        self.shape, self.task = shape, task
        self.ridges: dict[Tensor, Tensor] = {}  # the last loss's, for `AdamW`
        self.register_buffer("here", torch.empty(0), persistent=False)

    def adapt(self, knots: dict[int, np.ndarray], graph: RowGraph | None) -> None:
        """Set what is measured from the training rows, and not learned by gradient."""

    def count_labels(self, rows: Rows) -> None:
        """Set what is counted from the training rows' labels."""

    def draw(self, done: float) -> Draw:
        """A row's edges, once this share of the training is done."""
        return Draw(0)

    def prepared(self, batch: Batch) -> Batch:
        """The batch with the work done that needs no learned weight."""
        return batch

    @abstractmethod
    def forward(self, batch: Batch) -> Output: ...

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor: ...

    def tensor(self, array: np.ndarray) -> Tensor:
        writable = np.require(array, requirements="W")  # torch warns of a mapped file's rows.
        return torch.from_numpy(writable).to(self.here.device)

    def task_loss(self, outputs: Tensor, rows: Rows) -> Tensor:
        """The weighted mean over the rows, and over the ensemble's independent networks."""
        weight = self.tensor(rows.weight)
        if self.task.takes_exposure:
            outputs = outputs + self.tensor(rows.offset[:, None])
        return (self.task.losses(outputs, self.tensor(rows.target)) * weight).mean() / weight.mean()

    def penalised(self, loss: Tensor, embedding: FeatureEmbedding) -> Tensor:
        """Add a Gaussian prior on the vectors that few rows determine. It fades with more rows.

        The optimiser adds the categories' part, as their own gradient is sparse.
        """
        strength = PENALTY * self.task.dispersion(loss.detach()) / self.shape.rows
        self.ridges[embedding.many.table] = torch.as_tensor(strength, device=loss.device)
        spikes = embedding.spikes.flatten()
        half = spikes.dot(spikes.detach())  # It has half the gradient of Σx², and half the cost.
        return loss + strength * (0.1 * (2 * half - half.detach()))

    @torch.inference_mode()
    def heads(self, batch: Batch) -> np.ndarray:
        """(rows, heads, outputs), each pooled over its ensemble."""
        parts = [
            torch.stack([*map(self.task.pool, self(batch.take(span)).heads)], dim=1).cpu()
            for span in spans(len(batch.rows), self.chunk)
        ]
        return torch.cat(parts).numpy()
