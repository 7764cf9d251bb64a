"""Table2Graph (Zhou et al., 2022): columns as the nodes of one learned graph."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softsign

from tabgraph.config.models import Table2GraphSettings
from tabgraph.models.layers import Dropout, FeatureEmbedding, StackedLinear, perceptrons
from tabgraph.models.losses import link_reward_loss, sparsity_loss
from tabgraph.models.network import Batch, Network, Output, Shape
from tabgraph.models.rates import CategoryRates
from tabgraph.models.reinforce import Reinforce
from tabgraph.table.rows import Rows

COLUMN_EMBEDDING = 32
HEAD_WIDTH = 64
PROBED_ROWS = 32
CURVE_PACE = 2.5
PROBED_LINKS = 32
RESTING_REWARD = 0.01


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


class Table2Graph(Network):
    """What both architectures share: a row's values as nodes, and the graph's own losses."""

    node_of: Tensor
    adjacency: Tensor

    def __init__(self, shape: Shape, settings: Table2GraphSettings) -> None:
        super().__init__(shape)
        self.settings: Table2GraphSettings = settings
        self.size = max(shape.nodes, default=0) + 1
        self.register_buffer("node_of", torch.tensor(shape.nodes, dtype=torch.long))
        self.embedding = FeatureEmbedding(
            shape.curved, shape.knots, shape.levels, settings.width, CURVE_PACE
        )
        self.slopes = nn.Parameter(0.8 * torch.randn(shape.numbers, 1, settings.width))
        self.intercepts = nn.Parameter(0.1 * torch.randn(self.size, 1, settings.width))
        self.graph = ColumnGraph(self.size, COLUMN_EMBEDDING, settings.graph == "learned")
        self.register_buffer("adjacency", self.graph().detach())

    def train(self, mode: bool = True) -> "Table2Graph":
        """On leaving training, compute the graph once for all predictions."""
        if not mode:
            self.adjacency = self.graph().detach()
        return super().train(mode)

    def nodes(self, rows: Rows) -> Tensor:
        """(columns, rows, width). All the features of one column add up in its node."""
        numbers, count = self.tensor(rows.numbers), self.shape.numbers
        nodes = self.intercepts.repeat(1, len(rows), 1)
        nodes.index_add_(0, self.node_of[:count], numbers.T[..., None] * self.slopes)
        categories = torch.cat([self.embedding.few.columns, self.embedding.many.columns])
        embedded = self.node_of[torch.cat([self.embedding.curved, count + categories])]
        return nodes.index_add_(0, embedded, self.embedding(numbers, self.tensor(rows.codes)))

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
        return differences - differences.mean(-1, keepdim=True) * (self.shape.outputs > 1)


class PaperTable2Graph(Table2Graph):
    """As published: `Xk = X0 + σ(A·Xk-1·Wk)`, and one reward for all of a step's links."""

    def __init__(self, shape: Shape, settings: Table2GraphSettings) -> None:
        super().__init__(shape, settings)
        width = settings.width
        self.layers = nn.ModuleList(
            nn.Linear(width, width, bias=False) for _ in range(settings.layers)
        )
        self.body = perceptrons(1, self.size * width, HEAD_WIDTH, 2, settings.dropout or 0)
        self.head = StackedLinear(1, HEAD_WIDTH, shape.outputs)
        self.reinforce = Reinforce(settings.samples)

    def from_nodes(self, nodes: Tensor, adjacency: Tensor) -> Output:
        state = nodes
        for layer in self.layers:
            state = nodes + layer(_spread(adjacency, state)).relu()
        hidden = self.body(state.transpose(0, 1).flatten(1))
        return Output([self.head(hidden)], hidden[0])

    def reinforcement(self, adjacency: Tensor, rows: Rows, task_loss: Tensor) -> Tensor:
        return self.reinforce(adjacency, task_loss)


class GatedTable2Graph(Table2Graph):
    """`X + U(X) ⊙ softsign(W(A·X))`, with a reward for each link: how much its columns interact."""

    rewards: Tensor
    probed: Tensor

    def __init__(self, shape: Shape, settings: Table2GraphSettings) -> None:
        super().__init__(shape, settings)
        size, width, layers = self.size, settings.width, range(settings.layers)
        members = settings.members or 1
        self.values = nn.ModuleList(StackedLinear(size, width, width) for _ in layers)
        self.gates = nn.ModuleList(StackedLinear(size, width, width) for _ in layers)
        self.dropout = Dropout((settings.dropout or 0) / 2)
        self.body = perceptrons(members, size * width, HEAD_WIDTH, 2, settings.dropout or 0)
        self.head = StackedLinear(members, HEAD_WIDTH, shape.outputs)
        self.direct = StackedLinear(1, size * width, shape.outputs, gain=0)
        self.rates = CategoryRates(shape.levels, shape.outputs, width)
        self.register_buffer("rewards", torch.zeros(size, size))
        self.register_buffer("probed", torch.zeros(size, size, dtype=torch.long))

    def nodes(self, rows: Rows) -> Tensor:
        return (
            super().nodes(rows).index_add_(0, self.node_of[self.shape.numbers :], self.rates(rows))
        )

    def from_nodes(self, nodes: Tensor, adjacency: Tensor) -> Output:
        # The diagonal's weight is spread over all columns, or a link not yet found never would be.
        resting = adjacency.detach().diag()
        heard = (adjacency.detach() + resting[:, None] / self.size).fill_diagonal_(0)
        state = nodes
        for value, gate in zip(self.values, self.gates, strict=True):
            state = state.addcmul(value(state), softsign(gate(_spread(heard, state))))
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


def _spread(adjacency: Tensor, nodes: Tensor) -> Tensor:
    return (adjacency @ nodes.flatten(1)).view_as(nodes)
