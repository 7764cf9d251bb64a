"""The default row-graph network: a row's own features, and a learned vote of its neighbours."""

import numpy as np
import torch
from torch import Tensor, nn

from tabgraph.config.models import GcnSettings
from tabgraph.data.rows import Rows
from tabgraph.data.task import Task
from tabgraph.graph.metric import SHARPNESS
from tabgraph.graph.rowgraph import RowGraph
from tabgraph.members.base import Batch
from tabgraph.members.gcn.attention import NO_EDGE, edge_weights, look, weighted_sum
from tabgraph.members.gcn.base import RowNetwork
from tabgraph.members.gcn.messages import gather_messages
from tabgraph.members.neural.layers import FeatureEmbedding, Perceptrons, StackedLinear
from tabgraph.members.neural.network import Draw, Output, Shape
from tabgraph.members.neural.rates import CategoryRates

EMBEDDING = 8
MESSAGE = 48
WIDE = 256
MOST_COORDINATES = 64
MEAN_DISTANCE = 3.0
VOTE_FLOOR = 0.01
EARLY = 0.5  # of the training
EARLY_CHOICE = 1.25  # times the edges that are drawn


class VoteGcn(RowNetwork):
    """Three heads, which validation rows later weigh: with the graph, without it, the vote alone.

    The networks of the ensemble share the costly part, the messages.
    """

    def __init__(self, shape: Shape, settings: GcnSettings, task: Task) -> None:
        super().__init__(shape, settings, task)
        ensemble, width, dropout = settings.members or 1, settings.width or 1, settings.dropout or 0
        self.embedding = FeatureEmbedding(shape.curved, shape.knots, shape.levels, EMBEDDING, 0.5)
        self.rates = CategoryRates(shape.levels, task, EMBEDDING) if shape.rated else None
        inputs = shape.numbers + EMBEDDING * (shape.curved + len(shape.levels))
        self.own = Perceptrons(ensemble, inputs, width, settings.layers, dropout)
        self.own_head = StackedLinear(ensemble, width, shape.outputs)
        if shape.dimensions:
            self.prior = (0.6, 0.3, 0.1)
            self.vote = Vote(min(shape.dimensions, MOST_COORDINATES), width, shape.outputs)
            self.absorb = StackedLinear(ensemble, MESSAGE + 2 * shape.outputs, width)
            self.joint = Perceptrons(ensemble, width, width // 2 or 1, 1, dropout)
            self.head = StackedLinear(ensemble, width // 2 or 1, shape.outputs)
            self.vote_weight = nn.Parameter(torch.full((ensemble, 1, 1), 0.5))

    def adapt(self, knots: dict[int, np.ndarray], graph: RowGraph | None) -> None:
        self.embedding.place_knots(knots)
        if graph:
            self.vote.adapt(graph)

    def count_labels(self, rows: Rows) -> None:
        if self.rates:
            self.rates.count(rows)

    def draw(self, done: float) -> Draw:
        """Early edges are few and near: a draw from all would often miss those that matter most."""
        if done < EARLY and (early := self.settings.early_fanout):
            return Draw(early, round(EARLY_CHOICE * early))
        return super().draw(done)

    def prepared(self, batch: Batch) -> Batch:
        return batch._replace(messages=self.vote.gathered(batch)) if batch.graph else batch

    def forward(self, batch: Batch) -> Output:
        numbers = self.tensor(batch.rows.numbers)
        embedded = self.embedding(batch.rows)
        if self.rates:
            embedded[self.shape.curved :] += self.rates(batch.rows)[self.embedding.categories]
        inputs = torch.cat([numbers, embedded.transpose(0, 1).flatten(1)], dim=1)
        # Adam moves every weight alike, so thousands of inputs would move a unit too far.
        own = self.own(inputs * min(1, WIDE / max(inputs.shape[1], 1)))
        if not self.shape.dimensions:
            return Output([self.own_head(own)], own[0])
        pooled, attention, plain_vote = self.vote(batch, own.mean(0))
        hidden = self.joint(own + self.absorb(pooled))
        vote = self.task.link(pooled[:, : self.shape.outputs], VOTE_FLOOR)
        joint = self.head(hidden) + self.vote_weight * vote
        heads = [joint, self.own_head(own), self.task.link(plain_vote, VOTE_FLOOR)[None]]
        return Output(heads, hidden[0], attention)

    def loss(self, batch: Batch) -> Tensor:
        return self.penalised(super().loss(batch), self.embedding)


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

    def gathered(self, batch: Batch) -> np.ndarray:
        assert batch.links and batch.graph
        coordinates, scale = self.coordinates.cpu().numpy(), float(self.scale)
        return gather_messages(batch.links, batch.graph, coordinates, scale, self.outputs)

    def forward(self, batch: Batch, own: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The pooled labels and messages, each neighbour's weight, and the uncorrected vote."""
        assert batch.links
        gathered = self.gathered(batch) if batch.messages is None else batch.messages
        inputs = torch.from_numpy(gathered).to(own.device)
        labels = inputs[..., : 2 * self.outputs].contiguous()
        distances = inputs[..., 2 * self.outputs].contiguous()
        absent = torch.from_numpy(np.float32(NO_EDGE) * (batch.links.ids < 0)).to(own.device)
        logits, scores = (absent - self.sharpness[:, None, None] * distances), self.scores.unbind()
        first, second = logits.unbind()
        messages, _, pooled = look(
            self.message(inputs), self.from_own(own), scores[0], first, labels
        )
        with_itself = self.rethink.weight + torch.eye(MESSAGE, device=own.device)
        _, weights, pooled = look(
            messages @ with_itself.T, self.from_pooled(pooled), scores[1], second, labels
        )
        plain = edge_weights(absent - distances * (SHARPNESS / float(self.scale)))
        return pooled, weights, weighted_sum(plain, labels)[:, : self.outputs]
