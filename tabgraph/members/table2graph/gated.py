"""The default Table2Graph, whose graph is taught which columns really interact."""

from typing import Any

import torch
from torch import Tensor, nn

from tabgraph.config.models import Table2GraphSettings
from tabgraph.data.rows import Rows
from tabgraph.data.task import Task
from tabgraph.members.neural.layers import Dropout, Perceptrons, StackedLinear
from tabgraph.members.neural.losses import link_reward_loss
from tabgraph.members.neural.network import Output, Shape
from tabgraph.members.neural.rates import CategoryRates
from tabgraph.members.table2graph.base import HEAD_WIDTH, ColumnNetwork, spread

PROBED_ROWS = 32
PROBED_LINKS = 32
RESTING_REWARD = 0.01


class _Gated(torch.autograd.Function):
    """`state + value ⊙ softsign(gate)`, in half the passes over memory. It overwrites `gate`."""

    @staticmethod
    def forward(context: Any, state: Tensor, value: Tensor, gate: Tensor) -> Tensor:
        slope = gate.abs().add_(1).reciprocal_()
        context.save_for_backward(value, gate.mul_(slope), slope)
        return state.addcmul(value, gate)

    @staticmethod
    def backward(context: Any, *outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (value, opening, slope), gradient = context.saved_tensors, outputs[0].contiguous()
        return gradient, gradient * opening, (gradient * value).mul_(slope).mul_(slope)


gated = _Gated.apply


def _mixing(adjacency: Tensor) -> Tensor:
    """The diagonal's weight is spread over all columns, or a link not yet found never would be."""
    adjacency = adjacency.detach()
    return (adjacency + adjacency.diag()[:, None] / len(adjacency)).fill_diagonal_(0)


class GatedTable2Graph(ColumnNetwork):
    """`X + U(X) ⊙ softsign(W(A·X))`, with a reward for each link: how much its columns interact."""

    rewards: Tensor
    probed: Tensor
    mixing: Tensor

    def __init__(self, shape: Shape, settings: Table2GraphSettings, task: Task) -> None:
        super().__init__(shape, settings, task)
        size, width, layers = self.size, settings.width, range(settings.layers)
        ensemble = settings.members or 1
        self.values = nn.ModuleList(StackedLinear(size, width, width) for _ in layers)
        self.gates = nn.ModuleList(StackedLinear(size, width, width) for _ in layers)
        self.dropout = Dropout((settings.dropout or 0) / 2)
        self.body = Perceptrons(ensemble, size * width, HEAD_WIDTH, 2, settings.dropout or 0)
        self.head = StackedLinear(ensemble, HEAD_WIDTH, shape.outputs)
        self.direct = StackedLinear(1, size * width, shape.outputs, gain=0)
        self.rates = CategoryRates(shape.levels, task, width)
        self.register_buffer("rewards", torch.zeros(size, size))
        self.register_buffer("probed", torch.zeros(size, size, dtype=torch.long))
        self.register_buffer("mixing", _mixing(self.adjacency), persistent=False)

    def train(self, mode: bool = True) -> GatedTable2Graph:
        super().train(mode)
        self.mixing = _mixing(self.adjacency)
        return self

    def count_labels(self, rows: Rows) -> None:
        self.rates.count(rows)

    def nodes(self, rows: Rows) -> Tensor:
        nodes, categories = super().nodes(rows), self.node_of[self.shape.numbers :]
        return nodes.index_add_(0, categories, self.rates(rows)) if len(categories) else nodes

    def from_nodes(self, nodes: Tensor, adjacency: Tensor) -> Output:
        state, mixing = nodes, self.mixing if adjacency is self.adjacency else _mixing(adjacency)
        for value, gate in zip(self.values, self.gates, strict=True):
            state = gated(state, value(state), gate(spread(mixing, state)))
        flat = self.dropout(state.transpose(0, 1).flatten(1))
        hidden = self.body(flat)
        return Output([self.head(hidden) + self.direct(flat)], hidden[0])

    def reinforcement(self, adjacency: Tensor, rows: Rows, task_loss: Tensor) -> Tensor:
        # Probe so seldom that it stays a small share of the work.
        cost = 2 * PROBED_ROWS * min(self.size, PROBED_LINKS) * self.settings.samples
        if self.size > 1 and len(rows) > 1 and torch.rand(()) < 0.5 * len(rows) / cost:
            self._probe(rows[: 2 * PROBED_ROWS])
        return link_reward_loss(adjacency, self.link_rewards())

    def link_rewards(self) -> Tensor:
        """A column that interacts with nothing is left with the small reward on the diagonal."""
        unprobed = self.rewards.sum() / (self.probed > 0).sum().clamp(min=1)
        return torch.where(self.probed > 0, self.rewards, unprobed).fill_diagonal_(RESTING_REWARD)

    @torch.no_grad()
    def _probe(self, rows: Rows) -> None:
        half, nodes = len(rows) // 2, self.nodes(rows)
        self.eval()
        columns = torch.randperm(self.size)[:PROBED_LINKS].to(nodes.device)
        odds = (self.adjacency + 1 / self.size).fill_diagonal_(0)[columns]
        partners = odds.multinomial(self.settings.samples, replacement=True)
        pairs = torch.stack(
            [columns.repeat_interleave(self.settings.samples), partners.flatten()], 1
        )
        pairs = pairs.sort(1).values.unique(dim=0)
        differences = self.second_differences(nodes[:, :half], nodes[:, half : 2 * half], pairs)
        strengths = differences.square().mean((1, 2)).sqrt()
        for i, j in (pairs.T, pairs.flip(1).T):
            self.probed[i, j] += 1
            self.rewards[i, j] = self.rewards[i, j].lerp(
                strengths, (1 / self.probed[i, j]).clamp(0.25)
            )
        self.train()
