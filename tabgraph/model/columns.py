"""The column graph as it is published, by the table's own columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from tabgraph.data.encode import Encoder
from tabgraph.data.rows import Rows
from tabgraph.members.table2graph.base import Table2Graph
from tabgraph.members.table2graph.gated import GatedTable2Graph
from tabgraph.members.table2graph.interactions import CONFIRMED, check_links, confirmed_adjacency


@dataclass(frozen=True)
class ColumnLinks:
    """(columns, columns) matrices in input order. An unused column links only to itself."""

    adjacency: np.ndarray
    strengths: np.ndarray
    scores: np.ndarray

    @classmethod
    def measure(cls, network: Table2Graph, valid: Rows, encoder: Encoder) -> Self:
        strengths, scores = check_links(network, valid)
        adjacency = network.adjacency.cpu().numpy()
        if isinstance(network, GatedTable2Graph) and network.graph.learned:
            adjacency = confirmed_adjacency(network, strengths, scores)
        size, used = len(encoder.schema.columns), encoder.used_columns
        links = cls(np.eye(size), np.zeros((size, size)), np.zeros((size, size)))
        for whole, part in zip(vars(links).values(), (adjacency, strengths, scores), strict=True):
            whole[np.ix_(used, used)] = part
        return links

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
