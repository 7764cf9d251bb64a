"""The neighbour index: building it, tuning it to a recall, and asking it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from tabgraph.files import array_writer, atomic, load_arrays, save_arrays
from tabgraph.graph.partitions import on_threads
from tabgraph.graph.quantizer import divide
from tabgraph.graph.reach import Goal
from tabgraph.graph.scan import BLOCK, Cells, Origins, nearest_cells, scan
from tabgraph.graph.tiles import TILE, as_tiles
from tabgraph.table.rows import spans, subset

ROUGH_REACH = 0.25


class Neighbours(NamedTuple):
    """(rows, k) tables, nearest first. A missing neighbour has id -1 and an infinite distance."""

    ids: np.ndarray
    distances: np.ndarray


@dataclass(frozen=True)
class Index:
    cells: Cells
    stored: Origins
    reach: float
    recall: float  # measured on other rows than those that chose `reach`

    @classmethod
    def build(
        cls,
        points: np.ndarray,
        stored: Origins,
        members: np.ndarray,
        k: int,
        goal: Goal | None,
        seed: int,
        folder: Path,
    ) -> Self:
        """Index the member rows in `folder`, tuned to a goal for the k nearest.

        With no goal the index is a rough one, and is neither tuned nor measured.
        """
        with atomic(folder) as draft:
            centres, homes = divide(points, members, seed)
            index = cls(
                _write_cells(points, members, centres, homes, draft / "cells"), stored, 1, 1
            )
            if goal is None:
                index = replace(index, reach=ROUGH_REACH, recall=np.nan)
            elif len(centres) > 1:
                home_of = np.zeros(len(points), np.int64)
                home_of[members] = homes
                index = index._tuned(points, members, home_of, k, goal, seed)
            index._save_beside_cells(draft)
        return cls.load(folder)

    def search(
        self, queries: np.ndarray, origins: Origins, k: int, homes: np.ndarray | None = None
    ) -> Neighbours:
        """Each query's answer depends on that query alone."""
        if homes is None:
            homes = nearest_cells(self.cells.centre_tiles, queries)
        order = np.argsort(homes, kind="stable")
        ids, squares = scan(
            self.cells,
            self.stored,
            queries[order],
            origins.take(order),
            homes[order],
            k,
            self.reach,
        )
        back = np.argsort(order)
        return Neighbours(ids[back], np.sqrt(squares[back]))

    def search_in_parallel(
        self, queries: np.ndarray, origins: Origins, k: int, size: int = 16_384
    ) -> Neighbours:
        def search(span: slice) -> Neighbours:
            return self.search(queries[span], origins.take(span), k)

        return _joined(list(on_threads(search, spans(len(queries), size))))

    def exact(self, queries: np.ndarray, origins: Origins, k: int) -> Neighbours:
        """Compare each query with every stored row."""
        everywhere = replace(self, reach=np.inf)

        def search(span: slice) -> Neighbours:
            homes = np.zeros(len(queries[span]), np.int64)
            return everywhere.search(queries[span], origins.take(span), k, homes)

        return _joined(list(on_threads(search, spans(len(queries), BLOCK // 2))))

    def _tuned(
        self,
        points: np.ndarray,
        members: np.ndarray,
        home_of: np.ndarray,
        k: int,
        goal: Goal,
        seed: int,
    ) -> Self:
        """Choose `reach` on two thirds of a sample, and measure the recall on the rest."""
        sample = np.random.default_rng(seed).permutation(subset(members, goal.sample_size, seed))
        queries, origins = points[sample], self.stored.take(sample)
        truth = self.exact(queries, origins, k)
        choose, measure = slice(len(sample) // 3, None), slice(len(sample) // 3)
        true_cells, radii = home_of[truth.ids[choose]], truth.distances[choose, -1]
        index = replace(self, reach=goal.reach(self.cells, queries[choose], true_cells, radii))
        found = index.search_in_parallel(queries[measure], origins.take(measure), k, BLOCK // 2)
        # By distance, so that a tie for the last place counts as a hit.
        return replace(
            index, recall=float((found.distances <= truth.distances[measure, -1:]).mean())
        )

    def save(self, folder: Path) -> None:
        save_arrays(folder / "cells", self.cells._asdict())
        self._save_beside_cells(folder)

    def _save_beside_cells(self, folder: Path) -> None:
        save_arrays(folder / "origins", self.stored._asdict())
        np.save(folder / "tuning.npy", np.array([self.reach, self.recall], float))

    @classmethod
    def load(cls, folder: Path) -> Self:
        cells, origins = load_arrays(folder / "cells"), load_arrays(folder / "origins")
        return cls(Cells(**cells), Origins(**origins), *np.load(folder / "tuning.npy").tolist())


def _joined(parts: list[Neighbours]) -> Neighbours:
    return Neighbours(*map(np.concatenate, zip(*parts, strict=True)))


def _write_cells(
    points: np.ndarray, members: np.ndarray, centres: np.ndarray, homes: np.ndarray, folder: Path
) -> Cells:
    # Ties go to the row stored first. Shuffle, or a table sorted by class would bias them.
    order = np.random.default_rng(0).permutation(len(members))
    order = order[np.argsort(homes[order].astype(np.uint16), kind="stable")]
    sizes = np.bincount(homes, minlength=len(centres))
    starts = np.append(0, np.cumsum(-(-sizes // TILE)))
    filling_before = starts[:-1] * TILE - (np.cumsum(sizes) - sizes)
    ids = np.full((starts[-1], TILE), -1, np.int32)
    ids.flat[np.arange(len(order)) + filling_before[homes[order]]] = members[order]
    small = {"centres": centres, "centre_tiles": as_tiles(centres), "starts": starts, "ids": ids}
    save_arrays(folder, small)
    with array_writer(folder / "tiles.npy", len(ids)) as append:
        for span in spans(len(ids), 64):
            block = points[ids[span]]
            block[ids[span] < 0] = np.inf
            append(block.transpose(0, 2, 1))
    return Cells(**load_arrays(folder))
