"""The default row-graph network: a row's own features, and a learned vote of its neighbours."""

import copy
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from tabgraph.config.models import GcnSettings
from tabgraph.data.rows import Rows
from tabgraph.graph.metric import SHARPNESS
from tabgraph.graph.rowgraph import RowGraph
from tabgraph.members.gcn.base import RowNetwork
from tabgraph.members.gcn.messages import gather_messages
from tabgraph.members.neural.layers import FeatureEmbedding, StackedLinear, perceptrons
from tabgraph.members.neural.network import Batch, Output, Shape
from tabgraph.members.ridge import Ridge

EMBEDDING = 8
MESSAGE = 48
WIDE = 256
MOST_COORDINATES = 64
MEAN_DISTANCE = 3.0


class VoteGcn(RowNetwork):
    """Three heads, which validation rows later weigh: with the graph, without it, the vote alone.

    The members of the ensemble share the costly part, the messages.
    """

    def __init__(self, shape: Shape, settings: GcnSettings) -> None:
        super().__init__(shape, settings)
        members, width, dropout = settings.members or 1, settings.width or 1, settings.dropout or 0
        self.embedding = FeatureEmbedding(shape.curved, shape.knots, shape.levels, EMBEDDING, 0.5)
        inputs = shape.numbers + EMBEDDING * (shape.curved + len(shape.levels))
        self.own = perceptrons(members, inputs, width, settings.layers, dropout)
        self.own_head = StackedLinear(members, width, shape.outputs)
        if shape.dimensions:
            self.trust = (0.6, 0.3, 0.1)
            self.vote = Vote(min(shape.dimensions, MOST_COORDINATES), width, shape.outputs)
            self.absorb = StackedLinear(members, MESSAGE + 2 * shape.outputs, width)
            self.joint = perceptrons(members, width, width // 2 or 1, 1, dropout)
            self.head = StackedLinear(members, width // 2 or 1, shape.outputs)
            self.vote_weight = nn.Parameter(torch.full((members, 1, 1), 0.5))
        self.ridge = Ridge(shape.numbers, shape.outputs) if shape.rows < shape.numbers else None
        if self.ridge:
            self.trust = (
                *(weight / 4 for weight in self.trust),
                1.0 if shape.outputs > 1 else 0.75,
            )

    def adapt(self, sample: Rows, graph: RowGraph | None) -> None:
        """Set what is measured from the training rows, not learned by gradient."""
        if graph:
            self.vote.adapt(graph)
        if self.ridge:
            self.ridge.fit(sample)

    def with_ridge_of(self, rows: Rows) -> Self:
        """A copy whose ridge head, which needs no training, is solved for other stored rows."""
        other = copy.deepcopy(self)
        assert other.ridge
        other.ridge.fit(rows.sample(self.shape.numbers))
        return other

    def forward(self, batch: Batch) -> Output:
        numbers = self.tensor(batch.rows.numbers)
        embedded = self.embedding(numbers, self.tensor(batch.rows.codes))
        inputs = torch.cat([numbers, embedded.transpose(0, 1).flatten(1)], dim=1)
        # Adam moves every weight alike, so thousands of inputs would move a unit too far.
        own = self.own(inputs * min(1, WIDE / max(inputs.shape[1], 1)))
        linear = [self.ridge(numbers)[None]] if self.ridge and not self.training else []
        if not self.shape.dimensions:
            return Output([self.own_head(own), *linear], own[0])
        pooled, attention, plain_vote = self.vote(batch, own.mean(0))
        hidden = self.joint(own + self.absorb(pooled))
        vote = self._as_output(pooled[:, : self.shape.outputs])
        joint = self.head(hidden) + self.vote_weight * vote
        heads = [joint, self.own_head(own), self._as_output(plain_vote)[None], *linear]
        return Output(heads, hidden[0], attention)

    def loss(self, batch: Batch) -> Tensor:
        return self.penalised(super().loss(batch), self.embedding)

    def _as_output(self, vote: Tensor) -> Tensor:
        return vote if self.shape.outputs == 1 else (vote + 0.01).log()


class Vote(nn.Module):
    """Pools the neighbours by a kernel weight that their messages correct, in two looks."""

    coordinates: Tensor
    scale: Tensor

    def __init__(self, coordinates: int, width: int, outputs: int) -> None:
        super().__init__()
        self.outputs = outputs
        self.register_buffer("coordinates", torch.arange(coordinates))
        self.register_buffer("scale", torch.ones(()))
        self.message = nn.Linear(2 * outputs + 1 + coordinates, MESSAGE, bias=False)
        self.from_own = nn.Linear(width, MESSAGE)
        self.rethink = nn.Linear(MESSAGE, MESSAGE, bias=False)
        self.from_pooled = nn.Linear(2 * outputs + MESSAGE, MESSAGE)
        self.scores = nn.Parameter(torch.zeros(2, MESSAGE))
        self.sharpness = nn.Parameter(torch.ones(2))

    def adapt(self, graph: RowGraph) -> None:
        """Scale distances to a fixed mean, and pick the coordinates in which rows differ most."""
        step = 1 + len(graph.points) // 20_000
        distances = graph.nearest.distances[::step]
        distances = distances[np.isfinite(distances) & (distances > 0)]
        self.scale.fill_(MEAN_DISTANCE / distances.mean() if len(distances) else 1)
        widest = np.argsort(-graph.points[::step].var(0), kind="stable")[: len(self.coordinates)]
        self.coordinates[:] = torch.from_numpy(np.sort(widest))

    def forward(self, batch: Batch, own: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The pooled labels and messages, each neighbour's weight, and the uncorrected vote."""
        assert batch.links and batch.graph
        coordinates = self.coordinates.cpu().numpy()
        told = gather_messages(
            batch.links, batch.graph, coordinates, float(self.scale), self.outputs
        )
        inputs = torch.from_numpy(told).to(own.device)
        is_edge = torch.from_numpy(batch.links.ids >= 0).to(own.device)
        labels, distances = (
            inputs[..., : 2 * self.outputs].contiguous(),
            inputs[..., 2 * self.outputs],
        )

        def weigh(logits: Tensor) -> Tensor:
            return torch.where(is_edge, logits, -1e30).softmax(1) * is_edge

        def pool(messages: Tensor, look: int) -> tuple[Tensor, Tensor]:
            weights = weigh(messages @ self.scores[look] - self.sharpness[look] * distances)
            return torch.cat([_sum(weights, labels), _sum(weights, messages)], dim=1), weights

        messages = self.message(inputs).add_(self.from_own(own)[:, None]).relu_()
        pooled, _ = pool(messages, 0)
        messages = self.rethink(messages).add_(messages).add_(self.from_pooled(pooled)[:, None])
        pooled, weights = pool(messages.relu_(), 1)
        plain = weigh(-distances * (SHARPNESS / float(self.scale)))
        return pooled, weights, _sum(plain, labels[..., : self.outputs])


def _sum(weights: Tensor, values: Tensor) -> Tensor:
    return torch.bmm(weights[:, None], values)[:, 0]
