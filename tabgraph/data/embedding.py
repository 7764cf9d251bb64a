"""A column of text, tags or vectors as a few numbers: its components, and scores for the target."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse

from tabgraph.data.features import Column
from tabgraph.data.rows import spans, subset
from tabgraph.data.terms import Terms, terms_of
from tabgraph.data.values.lists import vectors
from tabgraph.data.values.text import distinct

COMPONENTS = {"text": 16, "category": 8, "tags": 32, "vector": 48}
TEXT_SPREAD = 0.3  # of a text's first component, where a number's is 1
MOST_TERMS, PROJECTED_TERMS = 100_000, 8_000
FITTED_ENTRIES, FITTED_ROWS = 12_000_000, 300_000
ROWS_AT_A_TIME = 4_096
LIMIT = 12.0


@dataclass(frozen=True)
class Embedding:
    """Cells become a matrix with a column for each term, and two linear maps shorten that.

    The components, from its SVD, know nothing of the labels. The scores are `data/scores.py`'s.
    """

    column: Column
    terms: np.ndarray  # digests, commonest first; a dense vector's terms are its positions
    centre: np.ndarray  # of a dense vector
    scale: np.ndarray  # of each term
    components: np.ndarray  # (first terms, components)
    means: np.ndarray  # of the components
    coefficients: np.ndarray  # (terms + 1, scores); the last row is the intercept

    @classmethod
    def fit(cls, column: Column, cells: pl.Series) -> Self | None:
        """With no scores yet. None if no term repeats, or if the cells do not vary."""
        cells = cells.gather(affordable_rows(column, cells))
        terms, centre, scale = (_positions if column.size else _vocabulary)(column, cells)
        nothing = np.empty((len(terms) + 1, 0), np.float32)
        bare = cls(column, terms, centre, scale.astype(np.float32), nothing, nothing, nothing)
        matrix = bare.matrix(cells)[:, : column.size or PROJECTED_TERMS]
        components = _components(matrix, COMPONENTS[column.kind])
        projected = matrix @ components
        deviations = projected.std(0, dtype=float)
        if not (varies := deviations > max(1e-3 * deviations.max(initial=0), 1e-6)).any():
            return None
        # One factor for all, which keeps the distances between cells in proportion.
        factor = np.float32((TEXT_SPREAD if column.has_words else 1) / deviations.max())
        means = projected.mean(0)[varies] * factor
        return replace(bare, components=components[:, varies] * factor, means=means)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        names = ("terms", "centre", "scale", "components", "means", "coefficients")
        return {name: getattr(self, name) for name in names}

    def __call__(self, cells: pl.Series) -> tuple[np.ndarray, np.ndarray]:
        """The (rows, components) and the (rows, scores)."""
        cells, which = distinct(cells)
        parts = [
            (m[:, : len(self.components)] @ self.components, linear(m, self.coefficients))
            for m in self.matrices(cells)
        ]
        components, scores = map(np.concatenate, zip(*parts, strict=True))
        return (components - self.means).clip(-LIMIT, LIMIT)[which], scores[which]

    def matrix(self, cells: pl.Series) -> Any:
        """(rows, terms). Sparse even for a dense vector: a product then sums in a fixed order."""
        return sparse.vstack(list(self.matrices(cells)), "csr")

    def matrices(self, cells: pl.Series) -> Iterator[Any]:
        """The matrix, a few rows at a time."""
        return (self._matrix(cells[span]) for span in spans(len(cells), ROWS_AT_A_TIME))

    def _matrix(self, cells: pl.Series) -> Any:
        if self.column.size:
            values = np.nan_to_num((vectors(cells, self.column.size) - self.centre) * self.scale)
            return sparse.csr_array(values.clip(-LIMIT, LIMIT).astype(np.float32))
        rows, digests, values = terms_of(self.column, cells)
        matrix = _counts(Terms(rows, digests, values), *self._sorted_terms, len(cells))
        matrix.data = (1 if values is None else matrix.data) * self.scale[matrix.indices]
        if self.column.has_words:
            matrix.data /= np.repeat(np.sqrt(matrix.power(2).sum(1)), np.diff(matrix.indptr))
        matrix.data.clip(-LIMIT, LIMIT, out=matrix.data)
        return matrix

    @cached_property
    def _sorted_terms(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.terms)
        return self.terms[order], order


def linear(matrix: Any, coefficients: np.ndarray) -> np.ndarray:
    return (matrix @ coefficients[:-1] + coefficients[-1]).clip(-LIMIT, LIMIT)


def affordable_rows(column: Column, cells: pl.Series) -> np.ndarray:
    """The positions of as many cells as a fit can afford."""
    rows = np.arange(len(cells))
    probe = cells.gather(subset(rows, 200))
    entries = column.size or len(terms_of(column, probe).rows) / max(len(probe), 1)
    return subset(rows, min(FITTED_ROWS, int(FITTED_ENTRIES / (entries + 1))))


def _positions(column: Column, cells: pl.Series) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A dense vector is centred, and each position standardised, to a length of about 1."""
    values = np.ma.masked_invalid(vectors(cells, column.size).astype(float))
    deviations = values.std(0).filled(0)
    scale = 1 / np.where(deviations > 0, deviations * np.sqrt(column.size), np.inf)
    return np.arange(column.size, dtype=np.uint64), values.mean(0).filled(0), scale


def _vocabulary(column: Column, cells: pl.Series) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The terms that two rows or more have. Words are weighted by their rarity, as in tf-idf."""
    parts = []
    for span in spans(len(cells), ROWS_AT_A_TIME):
        rows, digests, values = terms_of(column, cells[span])
        found = {"row": rows, "term": digests, "size": 1.0 if values is None else abs(values)}
        by_term = pl.DataFrame(found).group_by("term")
        parts.append(by_term.agg(pl.col("row").n_unique(), pl.col("size").max()))
    counted = pl.concat(parts).group_by("term").agg(pl.col("row").sum(), pl.col("size").max())
    counted = counted.filter(pl.col("row") > 1, pl.col("size") > 0)
    counted = counted.sort("row", "term", descending=True).head(MOST_TERMS)
    terms, counts, sizes = (series.to_numpy() for series in counted)
    scale = 1 + np.log(len(cells) / counts) if column.has_words else 1 / sizes
    return terms, np.empty(0), scale


def _counts(found: Terms, known: np.ndarray, places: np.ndarray, height: int) -> Any:
    """The (rows, terms) sums of the known terms' values."""
    nearest = np.searchsorted(known, found.digests)
    kept = nearest < len(known)
    kept[kept] = known[nearest[kept]] == found.digests[kept]
    values = np.ones(kept.sum(), np.float32) if found.values is None else found.values[kept]
    entries = found.rows[kept].astype(np.int32), places[nearest[kept]].astype(np.int32)
    return sparse.csr_array((values, entries), (height, len(known)))


def _components(matrix: Any, count: int) -> np.ndarray:
    """(terms, components): the leading singular vectors, or the terms themselves if few."""
    from sklearn.utils.extmath import randomized_svd  # Predictions do without this slow import.

    if matrix.shape[1] <= count:
        return np.eye(matrix.shape[1], dtype=np.float32)
    return np.ascontiguousarray(randomized_svd(matrix, count, n_iter=3, random_state=0)[2].T)
