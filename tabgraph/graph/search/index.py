"""The neighbour index: building it, tuning it to a recall, and asking it."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from tabgraph.data.rows import spans, subset
from tabgraph.files import atomic, load_arrays, save_arrays, write_array
from tabgraph.graph.origins import Origins
from tabgraph.graph.search.cells import Cells, cell_of_each_row, write_cells, write_layout
from tabgraph.graph.search.recall import LEAST_RADIUS, RecallTarget, borders
from tabgraph.graph.search.scan import (
    BLOCK,
    EXACT,
    ProbeRadius,
    Queries,
    nearest_cells,
    nothing_found,
    origins_of_cells,
    scan,
    scan_exactly,
)
from tabgraph.graph.search.sketch import sketch
from tabgraph.runtime.threads import Mapper, on_threads, thread_count

EVERYWHERE = ProbeRadius(np.inf, EXACT)
TRIAL_TILES = 16
ROUGH_RADIUS = ProbeRadius(0.35, 0.9)


class Neighbours(NamedTuple):
    """(rows, k) tables, nearest first. A missing neighbour has id -1 and an infinite distance."""

    ids: np.ndarray
    distances: np.ndarray


@dataclass(frozen=True)
class Index:
    cells: Cells
    stored: Origins
    radius: ProbeRadius
    recall: float  # measured on other rows than those that chose `radius`

    @classmethod
    def build(
        cls,
        folder: Path,
        chunks: Iterable[np.ndarray],
        stored: Origins,
        *,
        k: int,
        recall: RecallTarget | None,
        seed: int,
        nodes: np.ndarray | None = None,
        mapper: Mapper = on_threads,
    ) -> Self:
        """Index the rows in `folder`, or only the `nodes` among them, to find the k nearest.

        With no `recall` to reach, the index is a rough one, and is neither tuned nor measured.
        """
        nodes = stored.id if nodes is None else nodes
        points = folder.with_name("points.npy")  # Another account's workers cannot read a draft.
        write_array(points, len(stored.id), chunks)
        with atomic(folder) as draft:
            cells = write_cells(points, nodes, draft / "cells", k=k, seed=seed, mapper=mapper)
            points.rename(draft / "cells" / points.name)
            index = cls(cells, stored, EVERYWHERE, 1)
            if recall is None:
                index = replace(index, radius=ROUGH_RADIUS, recall=np.nan)
            elif len(index.cells.centres) > 1 and recall.recall < 1:
                index = index._tuned(nodes, k, recall, seed)
            index._save_beside_cells(draft)
        return cls.load(folder)

    def extended(
        self, folder: Path, chunks: Iterable[np.ndarray], stored: Origins, nodes: np.ndarray
    ) -> Self:
        """Index more rows in the same cells. `cells/newcomers` holds the new nodes alone."""
        old, is_new = self.cells, ~np.isin(nodes, self.cells.ids)
        with atomic(folder) as draft:
            points = write_array(draft / "cells" / "points.npy", len(stored.id), chunks)
            homes = np.empty(len(nodes), np.int64)
            homes[~is_new] = cell_of_each_row(old)[nodes[~is_new]]
            homes[is_new] = nearest_cells(
                old.centre_tiles, sketch(points[nodes[is_new]], old.basis)
            )
            for name, own in (("cells", np.s_[:]), ("cells/newcomers", is_new)):
                write_layout(points, nodes[own], homes[own], (old.basis, old.centres), draft / name)
            replace(self, stored=stored)._save_beside_cells(draft)
        return self.load(folder)

    def search(
        self,
        points: np.ndarray,
        origins: Origins,
        k: int,
        homes: np.ndarray | None = None,
        known: Neighbours | None = None,
    ) -> Neighbours:
        """The nearest among the nodes and any `known`. An answer depends on its query alone."""
        sketches = sketch(points, self.cells.basis)
        if homes is None:
            homes = nearest_cells(self.cells.centre_tiles, sketches)
        order = np.argsort(homes, kind="stable")
        queries = self._queries(points[order], sketches[order], origins.take(order))
        found = nothing_found(len(order), k)
        if known:
            found.ids[:], found.squares[:] = known.ids[order], known.distances[order] ** 2
        ids, squares, _ = scan(self.cells, queries, homes[order], found, self.radius)
        back = np.argsort(order)
        return Neighbours(ids[back], np.sqrt(squares[back]))

    def search_in_parallel(
        self, queries: np.ndarray, origins: Origins, k: int, size: int = 16_384
    ) -> Neighbours:
        def search(span: slice) -> Neighbours:
            return self.search(queries[span], origins.take(span), k)

        return _joined(list(on_threads(search, spans(len(queries), size))))

    def exact(self, points: np.ndarray, origins: Origins, k: int) -> Neighbours:
        def search(span: slice) -> Neighbours:
            sketches = sketch(points[span], self.cells.basis)
            queries = self._queries(points[span], sketches, origins.take(span))
            nearest = np.ascontiguousarray(borders(self.cells, sketches)[0].T)
            ids, squares, _ = scan_exactly(self.cells, queries, nearest, k)
            return Neighbours(ids, np.sqrt(squares))

        return _joined(list(on_threads(search, spans(len(points), 300))))

    def _queries(self, points: np.ndarray, sketches: np.ndarray, origins: Origins) -> Queries:
        open_to_all = Origins.of(np.arange(len(self.cells.centres)))
        of_cells = self._origins_of_cells if origins.is_restricted else open_to_all
        return Queries(points, sketches, origins, self.stored, of_cells)

    @cached_property
    def _origins_of_cells(self) -> Origins:
        return origins_of_cells(self.cells, self.stored)

    def _tuned(self, nodes: np.ndarray, k: int, target: RecallTarget, seed: int) -> Self:
        """Choose `radius` on two thirds of a sample, and measure the recall on the rest."""
        sample = subset(nodes, target.sample_size(len(nodes), self.cells.tiles.size), seed)
        sample = np.random.default_rng(seed).permutation(sample)
        points, origins = self.cells.points[sample], self.stored.take(sample)
        truth = self.exact(points, origins, k)
        choose, measure = slice(len(sample) // 3, None), slice(len(sample) // 3)
        radius = target.radius(
            self.cells, points[choose], truth.ids[choose], truth.distances[choose, -1]
        )
        index = replace(self, radius=radius)._hurried(k, target.seconds)
        found = index.search_in_parallel(points[measure], origins.take(measure), k, BLOCK)
        # By distance, so that a tie for the last place counts as a hit.
        return replace(
            index, recall=float((found.distances <= truth.distances[measure, -1:]).mean())
        )

    def _hurried(self, k: int, seconds: float) -> Self:
        """Look less far, until a trial says that all nodes can be searched in so many seconds."""
        if seconds == np.inf:
            return self
        ids = self.cells.ids[:: 1 + len(self.cells.ids) // TRIAL_TILES]
        index, ids = self, ids[ids >= 0]
        self.search(self.cells.points[:1], self.stored.take([0]), k)  # Compiling is not timed.
        while index.radius.cells > LEAST_RADIUS:
            start = time.monotonic()
            index.search(self.cells.points[ids], self.stored.take(ids), k)
            needed = (time.monotonic() - start) * self.cells.ids.size / len(ids) / thread_count()
            if needed <= seconds:
                break
            cells = index.radius.cells * np.clip(np.sqrt(seconds / needed), 0.5, 0.85)
            index = replace(self, radius=self.radius._replace(cells=float(cells)))
        return index

    def save(self, folder: Path) -> None:
        save_arrays(folder / "cells", self.cells._asdict())
        self._save_beside_cells(folder)

    def _save_beside_cells(self, folder: Path) -> None:
        save_arrays(folder / "origins", self.stored._asdict())
        self.save_tuning(folder)

    def save_tuning(self, folder: Path) -> None:
        np.save(folder / "tuning.npy", np.array([*self.radius, self.recall], float))

    @classmethod
    def load(cls, folder: Path) -> Self:
        cells, origins = load_arrays(folder / "cells"), load_arrays(folder / "origins")
        return cls.tuned_as(folder, Cells(**cells), Origins(**origins))

    @classmethod
    def tuned_as(cls, folder: Path, cells: Cells, stored: Origins) -> Self:
        *radius, recall = np.load(folder / "tuning.npy").tolist()
        return cls(cells, stored, ProbeRadius(*radius), recall)


def _joined(parts: list[Neighbours]) -> Neighbours:
    return Neighbours(*map(np.concatenate, zip(*parts, strict=True)))
