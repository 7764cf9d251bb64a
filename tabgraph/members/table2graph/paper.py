"""Table2Graph as it was published."""

from torch import Tensor, nn

from tabgraph.config.models import Table2GraphSettings
from tabgraph.data.rows import Rows
from tabgraph.data.task import Task
from tabgraph.members.neural.layers import Perceptrons, StackedLinear
from tabgraph.members.neural.losses import Reinforce
from tabgraph.members.neural.network import Output, Shape
from tabgraph.members.table2graph.base import HEAD_WIDTH, ColumnNetwork, spread


class PaperTable2Graph(ColumnNetwork):
    """As published: `Xk = X0 + σ(A·Xk-1·Wk)`, and one reward for all of a step's links."""

    def __init__(self, shape: Shape, settings: Table2GraphSettings, task: Task) -> None:
        super().__init__(shape, settings, task)
        width = settings.width
        self.layers = nn.ModuleList(
            nn.Linear(width, width, bias=False) for _ in range(settings.layers)
        )
        self.body = Perceptrons(1, self.size * width, HEAD_WIDTH, 2, settings.dropout or 0)
        self.head = StackedLinear(1, HEAD_WIDTH, shape.outputs)
        self.reinforce = Reinforce(settings.samples)

    def from_nodes(self, nodes: Tensor, adjacency: Tensor) -> Output:
        state = nodes
        for layer in self.layers:
            state = nodes + layer(spread(adjacency, state)).relu()
        hidden = self.body(state.transpose(0, 1).flatten(1))
        return Output([self.head(hidden)], hidden[0])

    def reinforcement(self, adjacency: Tensor, rows: Rows, task_loss: Tensor) -> Tensor:
        return self.reinforce(adjacency, task_loss)
