"""DGL's neighbour sampler and its blocks, handing back plain arrays."""

import os
import shlex
import sys
import sysconfig
import warnings
from functools import cache
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np
import torch

from tabgraph.errors import InputError
from tabgraph.runtime.hardware import one_thread


@cache
def import_dgl() -> Any:
    """The one place that imports DGL."""
    os.environ["DGLBACKEND"] = "pytorch"
    # DGL 2's GraphBolt is built for one old torch, and fails to load beside any other.
    sys.modules.setdefault("dgl.graphbolt", ModuleType("dgl.graphbolt"))
    if not find_spec("dgl"):
        raise InputError(
            "This needs DGL, which is installed apart: pip install --no-deps --python-version 3.12 "
            f"--target {shlex.quote(sysconfig.get_path('purelib'))} dgl==2.1.0"
        )
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):  # in its docstrings
        import dgl

    return dgl


def block(rows: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What one layer needs for distinct rows with these (rows, edges) neighbours.

    Returns the rows whose states it reads, which start with `rows`, and each neighbour's place
    among them. Where there is no edge, the place is 0.
    """
    dgl, is_edge = import_dgl(), ids >= 0
    targets = torch.from_numpy(rows.astype(np.int64))
    edges = ids[is_edge].astype(np.int64), rows.repeat(is_edge.sum(1)).astype(np.int64)
    frontier = dgl.graph(edges, num_nodes=1 + int(max(rows.max(initial=0), ids.max(initial=0))))
    with one_thread():  # The order of its rows repeats only on one thread.
        found = dgl.to_block(frontier, targets)
    places = np.zeros(ids.shape, np.int64)
    places.flat[np.flatnonzero(is_edge)[found.edata[dgl.EID].numpy()]] = found.edges()[0].numpy()
    return found.srcdata[dgl.NID].numpy(), places


def plain_block(rows: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same for predictions, which are served where DGL is not installed."""
    needed = np.append(rows, np.setdiff1d(ids[ids >= 0], rows))
    order = np.argsort(needed)
    return needed, np.where(ids >= 0, order[np.searchsorted(needed[order], ids)], 0)


def sample_edges(is_edge: np.ndarray, fanout: int) -> np.ndarray:
    """(rows, fanout) places in each row's list of neighbours, -1 where it has too few.

    They are drawn uniformly and without replacement. DGL is given only these rows' edges, as each
    worker would otherwise hold a copy of the whole graph.
    """
    dgl, (rows, edges), degrees = import_dgl(), is_edge.shape, is_edge.sum(1)
    nodes = max(rows, edges)
    # Edges run neighbour → row, and a neighbour is named by its place in the row's list.
    starts = np.pad(degrees, (1, nodes - rows)).cumsum()
    csc = starts, np.flatnonzero(is_edge) % edges, np.empty(0, np.int64)
    graph = dgl.graph(("csc", tuple(map(torch.from_numpy, csc))), num_nodes=nodes)
    # DGL shares torch's OpenMP, and its draws repeat only on one thread.
    with one_thread():
        dgl.seed(int(torch.randint(2**31 - 1, ())))
        frontier = dgl.sampling.sample_neighbors(graph, torch.arange(rows), fanout)
    places = np.full((rows, fanout), -1)
    places[np.arange(fanout) < degrees[:, None]] = frontier.edges()[0].numpy()
    return places
