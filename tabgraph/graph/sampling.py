"""DGL's neighbour sampler, handing back plain arrays."""

import os
import sys
from types import ModuleType
from typing import Any

import numpy as np
import torch

from tabgraph.runtime.hardware import one_thread


def import_dgl() -> Any:
    """The one place that imports DGL."""
    os.environ["DGLBACKEND"] = "pytorch"
    # DGL 2's GraphBolt is built for one old torch, and fails to load beside any other.
    sys.modules.setdefault("dgl.graphbolt", ModuleType("dgl.graphbolt"))
    import dgl

    return dgl


class NeighbourSampler:
    """Draws at most `fanout` of each row's edges, uniformly and without replacement."""

    def __init__(self, ids: np.ndarray, is_edge: np.ndarray, fanout: int) -> None:
        self.dgl = import_dgl()
        self.fanout = fanout
        self.degrees = is_edge.sum(1)
        self.starts = np.append(0, np.cumsum(self.degrees))
        # Edges run neighbour → row, and are numbered row by row.
        self.slots = np.broadcast_to(np.arange(ids.shape[1], dtype=np.uint8), ids.shape)[is_edge]
        kind = np.int32 if len(self.slots) < 2**31 else np.int64
        csc = (
            self.starts.astype(kind),
            ids[is_edge].astype(kind),
            np.arange(len(self.slots), dtype=kind),
        )
        self.graph = self.dgl.graph(("csc", tuple(map(torch.from_numpy, csc))), num_nodes=len(ids))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """(rows, fanout) places in each row's list of neighbours, -1 where it has too few."""
        # DGL shares torch's OpenMP, and its draws repeat only on one thread.
        with one_thread():
            self.dgl.seed(int(torch.randint(2**31 - 1, ())))
            seeds = torch.from_numpy(rows).to(self.graph.idtype)
            frontier = self.dgl.sampling.sample_neighbors(self.graph, seeds, self.fanout)
        places = np.full((len(rows), self.fanout), -1)
        drawn = np.arange(self.fanout) < self.degrees[rows, None]
        places[drawn] = self.slots[frontier.edata[self.dgl.EID].numpy()]
        return places
