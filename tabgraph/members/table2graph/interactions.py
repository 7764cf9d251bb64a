"""Which of the column graph's links hold on rows that the network was not trained on."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
import torch

from tabgraph.data.rows import Rows
from tabgraph.members.base import Batch, Training
from tabgraph.members.table2graph.base import ColumnNetwork
from tabgraph.members.table2graph.gated import GatedTable2Graph
from tabgraph.runtime.team import ALONE, Team

CANDIDATES = 64
CHECKED_CELLS, CHECKED_ROWS = 45_000, (1_024, 4_096)
CHECKED_OUTPUTS = 100_000  # rows times classes
TRACE = 0.01
CONFIRMED = 3.5  # standard errors; about one table in 70 would get a false pair by chance


@dataclass(frozen=True)
class ColumnLinks:
    """(columns, columns) matrices in input order. An unused column links only to itself."""

    adjacency: np.ndarray
    strengths: np.ndarray
    scores: np.ndarray

    @classmethod
    def measure(cls, network: ColumnNetwork, training: Training, effort: float) -> Self:
        """Check a network's links. The networks of a bag share out the rows to check."""
        encoder, size = training.fold.encoder, np.clip(CHECKED_CELLS // network.size, *CHECKED_ROWS)
        size = min(int(effort * size) // training.bagged, CHECKED_OUTPUTS // network.task.outputs)
        strengths, scores = check_links(network, training.fold.valid.sample(size), training.team)
        adjacency = network.adjacency.cpu().numpy()
        if isinstance(network, GatedTable2Graph) and network.graph.learned:
            adjacency = confirmed_adjacency(network, strengths, scores)
        size, used = len(encoder.schema.columns), encoder.used_columns
        links = cls(np.eye(size), np.zeros((size, size)), np.zeros((size, size)))
        for whole, part in zip(vars(links).values(), (adjacency, strengths, scores), strict=True):
            whole[np.ix_(used, used)] = part
        return links

    @classmethod
    def pooled(cls, folds: list[Self]) -> Self:
        """Each fold's were checked on other rows, so their evidence adds up."""
        adjacency, strengths, scores = (
            np.stack(own) for own in zip(*(vars(f).values() for f in folds), strict=True)
        )
        checked = (strengths > 0).sum(0).clip(1)
        return cls(
            adjacency.mean(0), strengths.sum(0) / checked, scores.sum(0) / np.sqrt(len(folds))
        )

    def pairs(self, names: list[str]) -> pl.DataFrame:
        """The pairs whose interaction held on validation rows, strongest first."""
        first, second = np.nonzero(np.triu(self.scores >= CONFIRMED))
        columns = pl.Series(names, dtype=pl.String)
        pairs = {
            "first": columns[first],
            "second": columns[second],
            "strength": self.strengths[first, second],
            "weight": (self.adjacency + self.adjacency.T)[first, second] / 2,
            "z_score": self.scores[first, second],
        }
        return pl.DataFrame(pairs).sort("strength", descending=True)


@torch.no_grad()
def check_links(
    network: ColumnNetwork, rows: Rows, team: Team = ALONE
) -> tuple[np.ndarray, np.ndarray]:
    """Symmetric (columns, columns) strengths and z-scores of the strongest links; 0 for the rest.

    A network also fits noise, so a second difference in it proves nothing. Take the pair's share
    out of the prediction: if the interaction is real, the residual then follows that share. The
    share is estimated twice, with independent donor rows, so that their noise cancels.
    """
    adjacency = network.adjacency + network.adjacency.T
    strengths, scores = torch.zeros_like(adjacency), torch.zeros_like(adjacency)
    pairs = torch.triu_indices(network.size, network.size, offset=1, device=adjacency.device).T
    pairs = pairs[adjacency[*pairs.T].argsort(descending=True, stable=True)[:CANDIDATES]]
    if len(pairs) and len(rows) >= 20:
        nodes, truth = network.nodes(rows), network.tensor(network.task.vectors(rows.target))
        random = np.random.default_rng(0)

        def differences(donors: torch.Tensor) -> torch.Tensor:
            def of_rows(own: slice) -> np.ndarray:
                found = network.second_differences(nodes[:, own], donors[:, own], pairs)
                return found.transpose(0, 1).cpu().numpy()

            return network.tensor(team.joined(len(rows), of_rows)).transpose(0, 1)

        first, second = (differences(nodes[:, random.permutation(len(rows))]) for _ in range(2))
        without = network(Batch(rows)).heads[0].mean(0) - first
        without += network.tensor(rows.offset[:, None])
        residuals = truth - network.task.inverse_link(without)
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
