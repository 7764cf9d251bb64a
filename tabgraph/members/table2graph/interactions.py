"""Which of the column graph's links hold on rows that the network was not trained on."""

import numpy as np
import torch

from tabgraph.data.rows import Rows
from tabgraph.members.neural.network import Batch
from tabgraph.members.table2graph.base import Table2Graph
from tabgraph.members.table2graph.gated import GatedTable2Graph

CANDIDATES = 64
CHECKED_CELLS, CHECKED_ROWS = 45_000, (1_024, 4_096)
TRACE = 0.01
CONFIRMED = 3.5  # standard errors; about one table in 70 would get a false pair by chance


@torch.no_grad()
def check_links(network: Table2Graph, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Symmetric (columns, columns) strengths and z-scores of the strongest links; 0 for the rest.

    A network also fits noise, so a second difference in it proves nothing. Take the pair's share
    out of the prediction: if the interaction is real, the residual then follows that share. The
    share is estimated twice, with independent donor rows, so that their noise cancels.
    """
    rows = rows.sample(int(np.clip(CHECKED_CELLS // network.size, *CHECKED_ROWS)))
    adjacency = network.adjacency + network.adjacency.T
    strengths, scores = torch.zeros_like(adjacency), torch.zeros_like(adjacency)
    pairs = torch.triu_indices(network.size, network.size, offset=1, device=adjacency.device).T
    pairs = pairs[adjacency[*pairs.T].argsort(descending=True, stable=True)[:CANDIDATES]]
    if len(pairs) and len(rows) >= 20:
        nodes, target = network.nodes(rows), network.tensor(rows.target)
        random = np.random.default_rng(0)
        first, second = (
            network.second_differences(nodes, nodes[:, random.permutation(len(rows))], pairs)
            for _ in range(2)
        )
        without = network(Batch(rows)).heads[0].mean(0) - first
        if without.shape[-1] == 1:
            residuals = target[:, None] - without
        else:
            truth = torch.nn.functional.one_hot(target.long(), without.shape[-1])
            residuals = truth - without.softmax(-1)
        agreement = (residuals * second).sum(-1)
        for i, j in (pairs.T, pairs.flip(1).T):
            scores[i, j] = agreement.mean(1) / (agreement.std(1) + 1e-12) * len(rows) ** 0.5
            strengths[i, j] = (first.square() + second.square()).mean((1, 2)).sqrt() / 8**0.5
    return strengths.cpu().numpy(), scores.cpu().numpy()


def confirmed_adjacency(
    network: GatedTable2Graph, strengths: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """Move the weight of unconfirmed links to the diagonal, but for a trace that ranks them.

    The trace follows the size of each interaction, which unlike `A` can be compared across rows.
    """
    adjacency, rewards = network.adjacency.cpu().numpy(), network.rewards.cpu().numpy()
    sizes = np.where(strengths > 0, strengths, rewards / 2)
    trace = TRACE * sizes / (sizes.sum(1).max() + 1e-30)
    kept = trace + (1 - TRACE) * adjacency * (scores >= CONFIRMED)
    np.fill_diagonal(kept, 0)
    return kept + np.diag(1 - kept.sum(1))
