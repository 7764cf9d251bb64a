"""The passes over a table that workers share: identifying its rows, and encoding them."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import polars as pl

from tabgraph.config.data import DataSettings
from tabgraph.data.encode import Encoder
from tabgraph.data.folds import TEST, TRAIN
from tabgraph.data.identity import identify
from tabgraph.data.rows import Rows, spans
from tabgraph.data.schema import Schema
from tabgraph.data.scores import Scorer
from tabgraph.data.task import Task
from tabgraph.files import array_writer, load_arrays, save_arrays, write_json
from tabgraph.io.selecting import chunks
from tabgraph.runtime.threads import Mapper

PARTITION_ROWS = 122_880
GAP_EVERY = 8


def identify_rows(
    table: pl.LazyFrame, height: int, schema: Schema, data: DataSettings, mapper: Mapper
) -> dict[str, np.ndarray]:
    """Each row's `digest`, `group` and `time`, and an empty array of the type of their `key`."""
    partitions = [table[span] for span in spans(height, PARTITION_ROWS)]
    found = mapper(partial(_identify_partition, schema, data), partitions)
    parts = [part for partition in found for part in partition]
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in [*parts[0]]}


def _identify_partition(
    schema: Schema, data: DataSettings, rows: pl.LazyFrame
) -> list[dict[str, np.ndarray]]:
    parts = (identify(chunk, schema.features(chunk), schema, data) for _, chunk in chunks(rows))
    return [part | {"key": part["key"][:0].copy()} for part in parts]


@dataclass(frozen=True, kw_only=True)
class Encoding:
    """How a table's rows become the arrays of a `Dataset`."""

    encoder: Encoder
    scorers: list[Scorer]
    digest: np.ndarray
    folds: np.ndarray
    key_type: np.dtype
    gaps: list[str]  # the columns to empty in some training rows

    def write(
        self, table: pl.LazyFrame, eval_set: pl.DataFrame | None, out: Path, mapper: Mapper
    ) -> None:
        """Write the encoder, and the rows in the order of their folds. An `eval_set` is fold 1."""
        given = [] if eval_set is None else [self.encoder.encode(eval_set)]
        key_type = np.result_type(self.key_type, *(rows.key for rows in given))
        in_order = np.concatenate([np.sort(self.folds), *(np.ones(len(r), np.int8) for r in given)])
        ends = {fold: int(np.searchsorted(in_order, fold)) for fold in np.unique(in_order)}
        paths = {field.name: out / "rows" / f"{field.name}.npy" for field in fields(Rows)}
        if self.scorers and count_folds(self.folds):
            paths["scores"] = out / "scores.npy"
        with ExitStack() as files:
            writers = {
                name: files.enter_context(array_writer(path, len(in_order)))
                for name, path in paths.items()
            }

            def append(fold: np.int8, arrays: dict[str, np.ndarray], own: Any) -> None:
                arrays = arrays | {"key": arrays["key"].astype(key_type)}
                for name, write in writers.items():
                    write(arrays[name][own], ends[fold])
                ends[fold] += len(arrays["target"][own])

            for saved in self._encoded_chunks(table, out, mapper):
                folds = self.folds[(arrays := load_arrays(saved))["position"]]
                for fold in np.unique(folds):
                    append(fold, arrays, folds == fold)
                shutil.rmtree(saved)
            for rows in given:
                append(np.int8(1), vars(rows), slice(None))
        shutil.rmtree(out / "partitions")
        np.save(out / "folds.npy", in_order)
        write_json(out / "dataset.json", {"has_eval_set": bool(given)})

    def _encoded_chunks(self, table: pl.LazyFrame, out: Path, mapper: Mapper) -> Iterator[Path]:
        self.encoder.save(out / "encoder")
        shared = {f"scorer-{n}": scorer.coefficients for n, scorer in enumerate(self.scorers)}
        save_arrays(out / "partitions", shared | {"digest": self.digest, "folds": self.folds})
        encode = _PartitionEncoder(
            table=table,
            out=out.absolute(),
            task=self.encoder.task,
            gaps=self.gaps,
            trained=[TRAIN] if TRAIN in self.folds else [*range(1, TEST)],
            fold_count=count_folds(self.folds),
        )
        return chain.from_iterable(mapper(encode, [*spans(len(self.folds), PARTITION_ROWS)]))


@dataclass(frozen=True, kw_only=True)
class _PartitionEncoder:
    """What a worker is sent. It finds the rest in the folder `out`, and saves its chunks there."""

    table: pl.LazyFrame
    out: Path
    task: Task
    gaps: list[str]
    trained: list[int]  # the folds that are trained on
    fold_count: int

    def __call__(self, partition: slice) -> list[Path]:
        self.task.register()
        encoder, shared = Encoder.load(self.out / "encoder"), load_arrays(self.out / "partitions")
        digest, folds = shared["digest"][partition], shared["folds"][partition]
        scorers = [
            Scorer(embedding, shared[name])
            for number, embedding in enumerate(encoder.embeddings)
            if (name := f"scorer-{number}") in shared
        ]
        views, read, saved = np.arange(1 + self.fold_count), 0, []
        for span, chunk in chunks(self.table[partition]):
            if (read := span.stop) > len(folds):
                break
            cells = with_gaps(chunk, self.gaps, np.isin(folds[span], self.trained))
            rows, start = encoder.encode(cells), partition.start + span.start
            rows = replace(rows, position=rows.position + start, digest=digest[span])
            arrays = dict(vars(rows))
            if scorers:
                is_new = folds[span, None] == np.where(views, views, TEST)
                scores = np.dstack([scorer(cells, rows, is_new) for scorer in scorers])
                rows.numbers[:, encoder.score_slots], arrays["scores"] = scores[:, 0], scores[:, 1:]
            saved.append(self.out / "partitions" / uuid4().hex)
            save_arrays(saved[-1], arrays)
        if read != len(folds):
            raise OSError("The table changed while it was being read.")
        return saved


def count_folds(folds: np.ndarray) -> int:
    """How many folds are held out from these rows. With an `eval_set`, none is."""
    return int(folds.max(where=folds != TEST, initial=0))


def with_gaps(rows: pl.DataFrame, columns: list[str], where: Any = True) -> pl.DataFrame:
    """Empty these columns in some rows, so that the model learns to do without them."""
    if not columns:
        return rows
    kept = ~(where & (np.random.default_rng(0).integers(GAP_EVERY, size=len(rows)) == 0))
    return rows.with_columns(
        pl.when(pl.Series(kept)).then(pl.selectors.by_name(columns)).name.keep()
    )
