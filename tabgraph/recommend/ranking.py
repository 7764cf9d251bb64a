"""How well recommenders rank held-out items among all the items that their users have not seen."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tabgraph.model.comparison import Comparison
from tabgraph.recommend.interactions import Interactions
from tabgraph.recommend.model import Recommender

RANKED_PAIRS = 5_000
CUTOFF = 10


@dataclass(frozen=True)
class Ranks:
    """For each held-out pair: its user's number, and the item's rank from 1 by each contender."""

    users: np.ndarray
    model: np.ndarray
    popularity: np.ndarray
    champion: np.ndarray | None = None

    @classmethod
    def on_test_pairs(cls, model: Recommender, champion: Recommender | None = None) -> Self:
        """Rank the pairs that neither model learned from, both given the same other pairs."""
        pairs, fair = model.interactions, model.tested
        if champion:
            learned = champion.interactions.digests()[~champion.tested]
            fair = fair & ~np.isin(pairs.digests(), learned)
        return cls.of(pairs[fair], pairs[~model.tested], model, champion)

    @classmethod
    def of(
        cls,
        held: Interactions,
        given: Interactions,
        model: Recommender,
        champion: Recommender | None = None,
    ) -> Self:
        held = held[np.argsort(held.digests())[:RANKED_PAIRS]]
        users, (rows, columns) = held.pairs(), held.matrix.nonzero()
        ranks = replace(model, interactions=given).ranks(*users)
        theirs = champion.with_histories(*given.pairs()).ranks(*users) if champion else None
        if champion and theirs is not None:
            # A small catalogue must not flatter a champion that lacks the item.
            theirs[champion.interactions.items.positions(users[1]) < 0] = len(held.items)
        popularity = model.network.popularity.cpu().numpy()
        return cls(rows, ranks, _popular_ranks(popularity, given, rows, columns), theirs)

    def compare(self, theirs: np.ndarray) -> Comparison:
        """Compare the model's log ranks with a rival's. A user counts as one draw."""
        return Comparison.of(np.log(self.model), np.log(theirs), np.ones(len(theirs)), self.users)

    @property
    def metrics(self) -> dict[str, dict[str, float]]:
        """Means over the pairs, for the model and for the popular items."""
        found = {"model": self.model, "popularity": self.popularity}
        return {name: ranking_metrics(ranks) for name, ranks in found.items() if len(ranks)}


def ranking_metrics(ranks: np.ndarray) -> dict[str, float]:
    hits = ranks <= CUTOFF
    return {
        f"hit_rate_at_{CUTOFF}": float(hits.mean()),
        f"ndcg_at_{CUTOFF}": float((hits / np.log2(ranks + 1)).mean()),
        "log_rank": float(np.log(ranks).mean()),
    }


def _popular_ranks(
    popularity: np.ndarray, given: Interactions, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    own = popularity[columns]
    pairs, seen = given.histories(rows).nonzero()
    skipped = np.bincount(pairs[popularity[seen] >= own[pairs]], minlength=len(rows))
    return len(popularity) - np.searchsorted(np.sort(popularity), own) - skipped
