"""The GCN of Lee et al. (2024): `H' = relu(D^-½ (A + I) D^-½ H W)` on the features alone."""

from itertools import pairwise

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from tabgraph.config.models import GcnSettings
from tabgraph.data.task import Task
from tabgraph.graph.rowgraph import Links, RowGraph
from tabgraph.graph.sampling import block, plain_block
from tabgraph.members.base import Batch
from tabgraph.members.gcn.base import RowNetwork
from tabgraph.members.neural.layers import Dropout
from tabgraph.members.neural.network import Output, Shape


class PaperGcn(RowNetwork):
    def __init__(self, shape: Shape, settings: GcnSettings, task: Task) -> None:
        super().__init__(shape, settings, task)
        sizes = [shape.dimensions] + [settings.width or 1] * settings.layers
        self.convolutions = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(sizes))
        self.dropout = Dropout(settings.dropout or 0)
        self.head = nn.Linear(sizes[-1], shape.outputs)

    def forward(self, batch: Batch) -> Output:
        assert batch.links and batch.graph
        hidden = self.states(batch.links, batch.graph)[-1]
        attention = self.tensor(_normalised(batch.links, batch.graph))
        return Output([self.head(hidden)[None]], hidden, attention)

    def states(self, links: Links, graph: RowGraph) -> list[Tensor]:
        """The rows' features, and their state after each layer."""
        # The rows need not be stored ones, so the blocks start at their neighbours.
        needed, places = np.unique(links.ids.clip(0), return_inverse=True)
        blocks = []
        for _ in self.convolutions[1:]:
            theirs = graph.stored_links(needed)
            needed, inner = (block if self.training else plain_block)(needed, theirs.ids)
            blocks.append((theirs, inner))
        states, stored = [self.tensor(links.points)], self.tensor(graph.points[needed])

        def convolved(layer: nn.Module, own: Tensor, edges: Links, places: np.ndarray) -> Tensor:
            weights = self.tensor(_normalised(edges, graph))
            summed = functional.embedding_bag(
                self.tensor(places), stored, per_sample_weights=weights, mode="sum"
            )
            summed = summed + own / self.tensor(1 + edges.degrees)[:, None]
            return self.dropout(layer(summed).relu())

        for layer in self.convolutions:
            states.append(convolved(layer, states[-1], links, places))
            if blocks:
                theirs, inner = blocks.pop()
                stored = convolved(layer, stored[: len(inner)], theirs, inner)
        return states


def _normalised(links: Links, graph: RowGraph) -> np.ndarray:
    """By degrees in the whole graph: those of a sampled block would tie a row to its batch."""
    theirs = graph.weights[links.ids].sum(-1)
    return links.weights / np.sqrt((1 + links.degrees[:, None]) * (1 + theirs))
