"""Exact neighbours by blocked matrix products, which is what a GPU is good at."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from tabgraph.data.rows import spans
from tabgraph.files import load_arrays, save_arrays
from tabgraph.graph.origins import may_see
from tabgraph.graph.search.index import Index, Neighbours

MOST_ROWS = 1_000_000  # The work is quadratic: beyond this, the index on the CPU does far less.
CELLS_AT_A_TIME = 2**27
SPARE = 8  # candidates beyond k, because a matrix product loses digits of small distances


def search_in_blocks(folder: Path, k: int, device: torch.device) -> Neighbours:
    """Each stored row's k nearest nodes of `folder/index`."""
    index = Index.load(folder / "index")
    nodes = torch.from_numpy(index.cells.ids[index.cells.ids >= 0]).long().to(device)
    points, group, time, as_of = (
        torch.from_numpy(array).to(device)
        for array in (
            index.cells.points,
            index.stored.group.view(np.int64),
            index.stored.time,
            index.stored.as_of,
        )
    )
    restricted = index.stored.is_restricted
    candidates, place_of = points[nodes], torch.full((len(points),), -1, device=device)
    place_of[nodes] = torch.arange(len(nodes), device=device)
    lengths = candidates.square().sum(1)

    def nearest(span: slice) -> tuple[Tensor, Tensor]:
        ranks = torch.addmm(lengths, points[span], candidates.T, alpha=-2)
        (among_nodes,) = (place_of[span] >= 0).nonzero(as_tuple=True)
        ranks[among_nodes, place_of[span][among_nodes]] = torch.inf
        if restricted:
            visible = may_see(group[span, None], as_of[span, None], group[nodes], time[nodes])
            ranks.masked_fill_(~visible, torch.inf)
        rough, places = ranks.topk(min(k + SPARE, len(nodes)), largest=False)
        distances = (candidates[places] - points[span, None]).norm(dim=2)
        distances, order = distances.masked_fill(rough.isinf(), torch.inf).sort(stable=True)
        ids = nodes[places.gather(1, order)].masked_fill(distances.isinf(), -1)
        return ids[:, :k].cpu(), distances[:, :k].cpu()

    ids = np.full((len(points), k), -1, np.int32)
    distances = np.full((len(points), k), np.inf, np.float32)
    cells_for_a_row = max(len(nodes), (k + SPARE) * points.shape[1])
    for span in spans(len(points), max(1, CELLS_AT_A_TIME // cells_for_a_row)):
        ids[span, : len(nodes)], distances[span, : len(nodes)] = nearest(span)
    save_arrays(folder / "neighbours", {"ids": ids, "distances": distances})
    return Neighbours(**load_arrays(folder / "neighbours"))
