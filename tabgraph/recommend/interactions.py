"""Who has which item: ids of any type as a sparse matrix, and the pairs that are held out."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from tabgraph.data.digest import digest_rows, digest_text
from tabgraph.data.schema import canonical_text
from tabgraph.files import load_arrays, save_arrays

VALIDATION_PAIRS = 3_000


@dataclass(frozen=True)
class Ids:
    """Distinct ids in their own type. They match by their text, so 7, 7.0 and "7" are one id."""

    name: str
    values: pl.Series  # under a fixed name: polars would take ^a$ for a pattern

    @classmethod
    def of(cls, column: pl.Series) -> Self:
        distinct = column.alias("id").unique(maintain_order=True)
        ids = pl.DataFrame({"id": distinct, "text": _text(distinct)}).drop_nulls()
        return cls(column.name, ids.unique("text", keep="first").sort("text")["id"])

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def text(self) -> pl.Series:
        return _text(self.values)

    def at(self, positions: np.ndarray) -> pl.Series:
        return self.values.gather(positions).alias(self.name)

    def positions(self, column: pl.Series) -> np.ndarray:
        """Where each id stands here, or -1."""
        if not len(self):
            return np.full(len(column), -1)
        text = _text(column)
        places = self.text.search_sorted(text.fill_null("")).clip(0, len(self) - 1)
        found = (self.text.gather(places) == text).fill_null(False)
        return np.where(found.to_numpy(), places.to_numpy().astype(np.int64), -1)


@dataclass(frozen=True)
class Interactions:
    users: Ids
    items: Ids
    matrix: csr_array  # (users, items) booleans

    @classmethod
    def of(cls, users: pl.Series, items: pl.Series, catalogue: Ids | None = None) -> Self:
        """A repeated pair counts once. One with a gap, or not in the `catalogue`, is left out."""
        user_ids, item_ids = Ids.of(users), Ids.of(items) if catalogue is None else catalogue
        rows, columns = user_ids.positions(users), item_ids.positions(items)
        known = (rows >= 0) & (columns >= 0)
        shape = len(user_ids), len(item_ids)
        return cls(user_ids, item_ids, _matrix(rows[known], columns[known], shape))

    def __len__(self) -> int:
        return self.matrix.nnz

    def __getitem__(self, kept: np.ndarray) -> Self:
        """Some of the pairs, among the same users and items."""
        rows, columns = self.matrix.nonzero()
        return replace(self, matrix=_matrix(rows[kept], columns[kept], self.matrix.shape))

    def pairs(self) -> tuple[pl.Series, pl.Series]:
        rows, columns = self.matrix.nonzero()
        return self.users.at(rows), self.items.at(columns)

    def histories(self, rows: np.ndarray) -> csr_array:
        """The given rows of the matrix, and an empty one for each -1."""
        (known,) = np.nonzero(rows >= 0)
        return _matrix(known, rows[known], (len(rows), len(self.users))) @ self.matrix

    def digests(self) -> np.ndarray:
        """A number for each pair, which depends on nothing but its two ids."""
        rows, columns = self.matrix.nonzero()
        words = digest_text(self.users.text)[rows], digest_text(self.items.text)[columns]
        return digest_rows(np.stack(words, axis=1), np.arange(2, dtype=np.uint64))

    def save(self, folder: Path) -> None:
        save_arrays(folder, {"starts": self.matrix.indptr, "items": self.matrix.indices})
        for name, ids in {"users": self.users, "items": self.items}.items():
            ids.values.to_frame(ids.name).write_parquet(folder / f"{name}.parquet")

    @classmethod
    def load(cls, folder: Path) -> Self:
        users, items = (
            Ids.of(pl.read_parquet((folder / f"{name}.parquet").read_bytes()).to_series())
            for name in ("users", "items")
        )
        saved = load_arrays(folder)
        parts = np.ones(len(saved["items"]), bool), saved["items"], saved["starts"]
        return cls(users, items, csr_array(parts, shape=(len(users), len(items))))


def held_out(digests: np.ndarray, validation: float, test: float) -> tuple[np.ndarray, np.ndarray]:
    """Which pairs validate and which test. A test pair stays one, however the table changes."""
    draws = digests / 2.0**64
    validation = min(validation, VALIDATION_PAIRS / len(draws))
    return (draws >= test) & (draws < test + validation), draws < test


def _text(ids: pl.Series) -> pl.Series:
    ids = ids.alias("id")
    return ids.bin.encode("hex") if ids.dtype == pl.Binary else canonical_text(ids)


def _matrix(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
    return csr_array((np.ones(len(rows), bool), (rows, columns)), shape=shape)
