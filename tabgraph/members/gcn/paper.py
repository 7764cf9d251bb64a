"""The GCN of Lee et al. (2024): `H' = relu(D^-½ (A + I) D^-½ H W)` on the features alone."""

from itertools import pairwise

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from tabgraph.config.models import GcnSettings
from tabgraph.data.task import Task
from tabgraph.graph.rowgraph import Links, RowGraph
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
        # Outward from the batch: the stored rows that are first needed at each hop.
        hops, known = [links], np.empty(0, np.int64)
        for _ in self.convolutions:
            ids = hops[-1].ids
            fresh = np.setdiff1d(ids[ids >= 0], known)
            known = np.append(known, fresh)
            hops.append(graph.stored_links(fresh))
        size, order = len(links.ids), np.argsort(known)
        state = self.tensor(np.concatenate([hop.points for hop in hops]))
        states = [state[:size]]
        for convolution in self.convolutions:
            hops.pop()
            ids = np.concatenate([hop.ids for hop in hops])
            places = np.append(size + order, 0)[np.searchsorted(known[order], ids)]
            places[ids < 0] = 0  # Any state will do: no edge has no weight.
            weights = np.concatenate([_normalised(hop, graph) for hop in hops])
            own_share = 1 / (1 + np.concatenate([hop.degrees for hop in hops]))
            summed = functional.embedding_bag(
                self.tensor(places), state, per_sample_weights=self.tensor(weights), mode="sum"
            )
            summed = summed + self.tensor(own_share)[:, None] * state[: len(ids)]
            state = self.dropout(convolution(summed).relu())
            states.append(state[:size])
        return states


def _normalised(links: Links, graph: RowGraph) -> np.ndarray:
    """By degrees in the whole graph: those of a sampled block would tie a row to its batch."""
    theirs = graph.weights[links.ids].sum(-1)
    return links.weights / np.sqrt((1 + links.degrees[:, None]) * (1 + theirs))
