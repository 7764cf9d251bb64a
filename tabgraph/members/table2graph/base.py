"""Table2Graph (Zhou et al., 2022): columns as the nodes of one learned graph."""

import numpy as np
import torch
from torch import Tensor, nn

from tabgraph.config.models import Table2GraphSettings
from tabgraph.data.rows import Rows
from tabgraph.data.task import Task
from tabgraph.graph.rowgraph import RowGraph
from tabgraph.members.base import Batch
from tabgraph.members.neural.layers import FeatureEmbedding
from tabgraph.members.neural.losses import sparsity_loss
from tabgraph.members.neural.network import Network, Output, Shape

COLUMN_EMBEDDING = 32
HEAD_WIDTH = 64


class ColumnGraph(nn.Module):
    """`A = softmax_rows(σ(E·Wl) σ(E·Wr)ᵀ)`, or the complete graph that is the paper's control."""

    def __init__(self, size: int, width: int, learned: bool = True) -> None:
        super().__init__()
        self.learned = learned
        self.columns = nn.Parameter(torch.randn(size, width))
        self.left, self.right = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self) -> Tensor:
        logits = self.left(self.columns).tanh() @ self.right(self.columns).tanh().T
        return (logits if self.learned else logits.detach() * 0).softmax(1)


class ColumnNetwork(Network):
    """What both architectures share: a row's values as nodes, and the graph's own losses."""

    node_of: Tensor
    adjacency: Tensor

    def __init__(self, shape: Shape, settings: Table2GraphSettings, task: Task) -> None:
        super().__init__(shape, task)
        self.settings: Table2GraphSettings = settings
        self.size = max(shape.nodes, default=0) + 1
        self.register_buffer("node_of", torch.tensor(shape.nodes, dtype=torch.long))
        self.embedding = FeatureEmbedding(
            shape.curved, shape.knots, shape.levels, settings.width, settings.curve_pace or 1
        )
        self.slopes = nn.Parameter(0.8 * torch.randn(shape.numbers, 1, settings.width))
        self.intercepts = nn.Parameter(0.1 * torch.randn(self.size, 1, settings.width))
        self.graph = ColumnGraph(self.size, COLUMN_EMBEDDING, settings.graph == "learned")
        self.register_buffer("adjacency", self.graph().detach())

    def adapt(self, knots: dict[int, np.ndarray], graph: RowGraph | None) -> None:
        self.embedding.place_knots(knots)

    def train(self, mode: bool = True) -> ColumnNetwork:
        """On leaving training, compute the graph once for all predictions."""
        if not mode:
            self.adjacency = self.graph().detach()
        return super().train(mode)

    def nodes(self, rows: Rows) -> Tensor:
        """(columns, rows, width). All the features of one column add up in its node."""
        numbers, count = self.tensor(rows.numbers), self.shape.numbers
        nodes = self.intercepts.repeat(1, len(rows), 1)
        nodes.index_add_(0, self.node_of[:count], numbers.T[..., None] * self.slopes)
        embedded = self.node_of[
            torch.cat([self.embedding.curved, count + self.embedding.categories])
        ]
        return nodes.index_add_(0, embedded, self.embedding(rows))

    def from_nodes(self, nodes: Tensor, adjacency: Tensor) -> Output:
        raise NotImplementedError

    def reinforcement(self, adjacency: Tensor, rows: Rows, task_loss: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, batch: Batch) -> Output:
        return self.from_nodes(self.nodes(batch.rows), self.adjacency)

    def loss(self, batch: Batch) -> Tensor:
        adjacency = self.graph()
        output = self.from_nodes(self.nodes(batch.rows), adjacency)
        loss = self.task_loss(output.heads[0], batch.rows)
        task_loss, loss = loss.detach(), self.penalised(loss, self.embedding)
        if not self.graph.learned:
            return loss
        reinforcement = self.reinforcement(adjacency, batch.rows, task_loss)
        sparsity = sparsity_loss(adjacency, self.settings.lambda2, self.settings.lambda3)
        return loss + self.settings.lambda1 * reinforcement + sparsity

    @torch.no_grad()
    def second_differences(self, nodes: Tensor, donors: Tensor, pairs: Tensor) -> Tensor:
        """(pairs, rows, outputs) `f(both swapped) - f(i swapped) - f(j swapped) + f(neither)`.

        It is zero exactly when the network treats the two columns additively.
        """
        columns, places = pairs.unique(return_inverse=True)
        every = torch.arange(self.size, device=nodes.device)[:, None]
        single = every == columns
        both = single[:, places[:, 0]] | single[:, places[:, 1]]
        swaps = torch.cat([torch.zeros_like(single[:, :1]), single, both], dim=1)
        outputs = []
        for swap in swaps.split(max(1, self.chunk // nodes.shape[1]), dim=1):
            mixed = torch.where(swap[..., None, None], donors[:, None], nodes[:, None])
            output = self.from_nodes(mixed.flatten(1, 2), self.adjacency).heads[0].mean(0)
            outputs.append(output.unflatten(0, mixed.shape[1:3]))
        neither, one, two = torch.cat(outputs).split([1, len(columns), len(pairs)])
        differences = two - one[places[:, 0]] - one[places[:, 1]] + neither
        # Adding the same to every logit changes no prediction.
        return differences - differences.mean(-1, keepdim=True) * bool(self.task.classes)


def spread(adjacency: Tensor, nodes: Tensor) -> Tensor:
    return (adjacency @ nodes.flatten(1)).view_as(nodes)
