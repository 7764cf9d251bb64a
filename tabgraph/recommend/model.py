"""A trained recommender: ids in, scores and ranked items out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
import torch
from safetensors.torch import load_file, save
from torch import Tensor

from tabgraph.config import Settings
from tabgraph.data.names import respellings
from tabgraph.data.rows import spans
from tabgraph.data.schema import Schema
from tabgraph.errors import InputError
from tabgraph.files import load_array
from tabgraph.io.ids import id_columns, id_schema
from tabgraph.members.neural.training import seeded
from tabgraph.model.folder import loading, saving
from tabgraph.model.predictor import Predictor
from tabgraph.recommend.interactions import Interactions
from tabgraph.recommend.network import ItemNetwork

CELLS_AT_A_TIME = 2**24
SAVED_SETTINGS = {"preset", "seed", "read", "recommender"}


@dataclass(frozen=True)
class Recommender(Predictor):
    family = "recommender"

    settings: Settings
    network: ItemNetwork
    interactions: Interactions  # every user's history, held-out pairs included
    tested: np.ndarray  # which of the pairs had no part in the weights

    @property
    def user(self) -> str:
        return self.interactions.users.name

    @property
    def item(self) -> str:
        return self.interactions.items.name

    @property
    def schema(self) -> Schema:
        return id_schema(self.user, self.item)

    @property
    def inputs(self) -> tuple[list[str], list[str]]:
        return [self.user], [self.item]

    def predict(
        self, frame: pl.DataFrame, *, unfamiliarity: bool = False, k: int | None = None
    ) -> pl.DataFrame:
        """One row for each row: the score of its item or, with no item column, its user's top k."""
        if unfamiliarity:
            raise InputError("A recommender does not measure unfamiliarity.")
        frame = frame.rename(respellings(frame.columns, (self.user, self.item)))
        if self.item in frame.columns:
            users, items = id_columns(frame.lazy(), self.user, self.item)
            return _frame({"prediction": pl.Series(self.scores(users, items))}, users, items)
        (users,) = id_columns(frame.lazy(), self.user)
        top = pl.concat(self._top(users, k))
        lists = top.group_by("row").agg("item", "score")
        rows = users.to_frame("user").with_row_index("row")
        rows = rows.join(lists, "row", "left", maintain_order="left")
        found = {"prediction": rows["item"].fill_null([]), "scores": rows["score"].fill_null([])}
        return _frame(found, users)

    def scores(self, users: pl.Series, items: pl.Series) -> np.ndarray:
        """The chance that each item is its user's next one. An unknown item has none."""
        scores = np.zeros(len(users))
        for pairs, logits, seen, cells in self._pairs(users, items):
            scores[pairs] = _chances(logits[cells], _totals(logits, seen)[cells[0]])
        return scores

    def ranks(self, users: pl.Series, items: pl.Series) -> np.ndarray:
        """Each item's place among all that its user has not seen, from 1. Ties count against it."""
        ranks = np.full(len(users), len(self.interactions.items))
        for pairs, logits, seen, cells in self._pairs(users, items):
            own, rivals = logits[cells], logits.masked_fill(seen, -torch.inf)
            for pair, row, logit in zip(pairs, cells[0], own, strict=True):
                ranks[pair] = max(1, int((rivals[row] >= logit).count_nonzero()))
        return ranks

    def recommendations(self, users: pl.Series | None, k: int | None) -> Iterator[pl.DataFrame]:
        """Each user's top k unseen items, best first, in chunks: user, item, rank and score."""
        users = self.interactions.users.values if users is None else users.alias("id")
        for top in self._top(users, k):
            found = _frame(
                {"rank": top["rank"], "score": top["score"]},
                users.gather(top["row"]).alias(self.user),
                top["item"].alias(self.item),
            )
            yield found[:, [2, 3, 0, 1]]

    def with_histories(self, users: pl.Series, items: pl.Series) -> Self:
        """The same network for these users alone, known by these pairs alone."""
        given = Interactions.of(users.alias(self.user), items, self.interactions.items)
        return replace(self, interactions=given, tested=np.zeros(len(given), bool))

    def links(self) -> pl.DataFrame:
        """The item graph, as each target's sources from the heaviest down."""
        graph, ids = self.network.graph, self.interactions.items.values
        assert graph
        weights, order = graph.weights.cpu().sort(1, descending=True)
        targets, places = np.nonzero(weights.numpy())
        sources = graph.links.cpu().gather(1, order).numpy()[targets, places]
        links = {"source": ids.gather(sources), "target": ids.gather(targets)}
        return pl.DataFrame(links | {"weight": weights.numpy()[targets, places]})

    def save(self, folder: Path | str) -> None:
        settings = self.settings.only(*SAVED_SETTINGS)
        with saving(Path(folder), self.family, {"settings": settings}) as draft:
            self.interactions.save(draft / "interactions")
            np.save(draft / "tested.npy", self.tested)
            weights = {name: value.cpu() for name, value in self.network.state_dict().items()}
            (draft / "network.safetensors").write_bytes(save(weights))

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        with loading(Path(folder), cls.family) as (folder, saved):
            settings = Settings.model_validate(saved["settings"])
            interactions = Interactions.load(folder / "interactions")
            with seeded(0):
                network = ItemNetwork(len(interactions.items), settings.recommender)
            network.load_state_dict(load_file(folder / "network.safetensors"))
            return cls(settings, network.eval(), interactions, load_array(folder / "tested.npy"))

    def _chunks(self, rows: np.ndarray) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """The logits of a few users at a time, and which items they have seen."""
        for span in spans(len(rows), max(1, CELLS_AT_A_TIME // len(self.interactions.items))):
            histories = self.interactions.histories(rows[span])
            with torch.no_grad():
                logits = self.network(histories).cpu()
            yield span, logits, torch.from_numpy(histories.toarray())

    def _pairs(
        self, users: pl.Series, items: pl.Series
    ) -> Iterator[tuple[np.ndarray, Tensor, Tensor, tuple[np.ndarray, np.ndarray]]]:
        """Chunks of logits, each with the pairs of a known item that it holds and their cells."""
        columns = self.interactions.items.positions(items)
        rows, places = np.unique(self.interactions.users.positions(users), return_inverse=True)
        order = np.flatnonzero(columns >= 0)
        order = order[np.argsort(places[order])]
        sorted_places = places[order]
        for span, logits, seen in self._chunks(rows):
            pairs = order[slice(*np.searchsorted(sorted_places, [span.start, span.stop]))]
            yield pairs, logits, seen, (places[pairs] - span.start, columns[pairs])

    def _top(self, users: pl.Series, k: int | None) -> Iterator[pl.DataFrame]:
        k = self.settings.recommender.k if k is None else k
        if not isinstance(k, int | np.integer) or k < 1:
            raise InputError(f"k must be a whole number of 1 or more, not {k!r}.")
        for span, logits, seen in self._chunks(self.interactions.users.positions(users)):
            best, columns = logits.masked_fill(seen, -torch.inf).topk(min(k, logits.shape[1]))
            rows, places = np.nonzero(best.isfinite().numpy())
            top = {
                "row": pl.Series(rows + span.start, dtype=pl.get_index_type()),
                "item": self.interactions.items.values.gather(columns.numpy()[rows, places]),
                "rank": places + 1,
                "score": _chances(best, _totals(logits, seen)[:, None])[rows, places],
            }
            yield pl.DataFrame(top)


def _totals(logits: Tensor, seen: Tensor) -> Tensor:
    return logits.masked_fill(seen, -torch.inf).logsumexp(1)


def _chances(logits: Tensor, totals: Tensor) -> np.ndarray:
    """A seen item is not part of its user's total, so its share needs a ceiling."""
    return (logits.double() - totals).clamp(max=0).exp().numpy()


def _frame(found: dict[str, pl.Series], *ids: pl.Series) -> pl.DataFrame:
    return pl.DataFrame(found | {f"input_{i.name}" if i.name in found else i.name: i for i in ids})
