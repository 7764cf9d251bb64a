"""Batch prediction: one row out for each row in, in order, in partitions on Dask."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import polars as pl

from tabgraph.config import Settings
from tabgraph.config.run import ScoringSettings
from tabgraph.data.names import require, respellings
from tabgraph.families import load_model
from tabgraph.files import atomic
from tabgraph.io.destination import check_destination, check_key, send
from tabgraph.io.selecting import rows_at
from tabgraph.io.sources import scoring_rows
from tabgraph.io.write import check_ids
from tabgraph.model.input_check import check_inputs, sampled_positions
from tabgraph.model.model import Model
from tabgraph.model.predictor import Predictor
from tabgraph.pipeline.workspace import fingerprint, scoring_folder
from tabgraph.runtime.console import shown_progress

PARTITION_ROWS = 50_000


@dataclass(frozen=True)
class Scored:
    """A table's rows and their predictions, as numbered files in a folder."""

    model: Predictor
    scoring: ScoringSettings
    folder: Path
    count: int
    partitions: int

    def scan(self, kind: str) -> pl.LazyFrame:
        """All the "rows", or all that was "scored"."""
        files = [_file(self.folder, kind, number) for number in range(self.partitions)]
        return pl.scan_ipc(files, glob=False, hive_partitioning=False)

    @cached_property
    def content(self) -> str:
        return content_of(self.scan("rows"))

    def write(self, version: int | None = None) -> str:
        """Send the scores out, and say where. With a `version`, they carry that and the time."""
        stamps = {
            "model_version": pl.lit(version, pl.Int64),
            "scored_at": pl.lit(datetime.now(UTC).replace(microsecond=0)),
        }
        frames = (self._frame(n, stamps if version else {}) for n in range(self.partitions))
        batch = fingerprint(self.content, version) if self.scoring.append else ""
        return send(frames, self.scoring, batch)

    def _frame(self, number: int, stamps: Mapping[str, pl.Expr]) -> pl.DataFrame:
        scores = _read(self.folder, "scored", number)
        named = dict.fromkeys((*self.scoring.key, *self.scoring.columns))
        if added := [name for name in named if name not in self.model.schema.carried]:
            rows = _read(self.folder, "rows", number)
            scores = scores.hstack(
                [rows[n].alias(f"input_{n}" if n in scores.columns else n) for n in added]
            )
        taken = {name: f"input_{name}" for name in stamps if name in scores.columns}
        return scores.rename(taken).with_columns(**stamps)


def content_of(rows: pl.LazyFrame) -> str:
    """A fingerprint of the rows, whatever their order."""
    whole = pl.struct(pl.all()).hash()
    hashes = rows.cast({pl.Categorical: pl.String}).select(whole).collect().to_series().to_numpy()
    return fingerprint(int(hashes.sum()), len(hashes))


@contextmanager
def scored(
    saved: Path, scoring: ScoringSettings, settings: Settings, unfamiliarity: bool = False
) -> Iterator[Scored]:
    """Predict a source with a saved model. The result lasts as long as the block.

    It stops before scoring if the destination cannot be written, if a column that matters has
    gone blank, or if an id would need an apostrophe in a CSV.
    """
    check_destination(scoring, [] if scoring.query else [scoring.source])
    model = load_model(saved)
    with scoring_folder(settings) as folder:
        (folder / "source").mkdir()
        source = (scoring.source, scoring.query)
        rows = scoring_rows(*source, settings.read, model.schema, folder / "source")
        named = [*scoring.key, *scoring.columns]
        rows = rows.rename(respellings(rows.collect_schema().names(), named))
        require(rows.collect_schema().names(), named, "to be written with the scores")
        count, partitions = _partition(rows, folder)
        _check(model, rows, count, scoring)
        options = {"unfamiliarity": unfamiliarity, "interval": scoring.interval}
        if partitions == 1:
            _score(model, folder, options, 0)
        else:
            from tabgraph.runtime.cluster import dask_mapper

            # The registry's files need not be where the workers can see them.
            shutil.copytree(saved, folder / "model")
            with (
                dask_mapper(settings.scheduler, folder) as mapper,
                shown_progress("predict") as show,
            ):
                done = mapper(partial(_score_on_worker, folder, options), range(partitions))
                for number, _ in enumerate(done, 1):
                    show("predict", number / partitions)
            _loaded.cache_clear()
        yield Scored(model, scoring, folder, count, partitions)


def _check(model: Predictor, rows: pl.LazyFrame, count: int, scoring: ScoringSettings) -> None:
    if scoring.key:
        check_key(rows, scoring.key)
    if not (scoring.escape_ids or scoring.table):
        ids = pl.selectors.by_name(*model.schema.carried, *scoring.key, require_all=False)
        check_ids(rows.select(ids), scoring.out)
    if isinstance(model, Model) and count and not scoring.accept_changes:
        accept_with = "--accept-changes (scoring.accept_changes on a schedule)"
        check_inputs(model, rows_at(rows, sampled_positions(count)), accept_with=accept_with)


def _partition(rows: pl.LazyFrame, folder: Path) -> tuple[int, int]:
    """Write the rows as numbered files, and count both. An empty table is one empty file."""
    rows.clear().collect().write_ipc(_file(folder, "rows", 0))
    count = number = 0
    for number, batch in enumerate(rows.collect_batches(chunk_size=PARTITION_ROWS)):
        batch.write_ipc(_file(folder, "rows", number), compression="lz4")
        count += batch.height
    return count, number + 1


def _score(model: Predictor, folder: Path, options: dict[str, Any], number: int) -> None:
    scores = model.answer(_read(folder, "rows", number), **options)
    with atomic(_file(folder, "scored", number)) as draft:
        scores.write_ipc(draft)


def _score_on_worker(folder: Path, options: dict[str, Any], number: int) -> None:
    _score(_loaded(folder / "model"), folder, options, number)


def _file(folder: Path, kind: str, number: int) -> Path:
    return folder / f"{kind}-{number}.arrow"


def _read(folder: Path, kind: str, number: int) -> pl.DataFrame:
    return pl.read_ipc(_file(folder, kind, number).read_bytes())


@lru_cache(maxsize=1)
def _loaded(saved: Path) -> Predictor:
    return load_model(saved)
