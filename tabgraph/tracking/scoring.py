"""Batch prediction: one row out for each row in, in order, in partitions on Dask."""

import shutil
import tempfile
from functools import lru_cache, partial
from pathlib import Path

import polars as pl

from tabgraph.config import Settings
from tabgraph.families import load_model
from tabgraph.files import atomic
from tabgraph.io.selecting import rows_at
from tabgraph.io.sources import scoring_rows
from tabgraph.io.write import check_ids, check_output, write_table
from tabgraph.model.input_check import check_inputs, sampled_positions
from tabgraph.model.model import Model
from tabgraph.model.predictor import Predictor
from tabgraph.pipeline.workspace import workspace_root
from tabgraph.runtime.progress import Progress

PARTITION_ROWS = 50_000


def score_table(
    saved: Path,
    source: str,
    query: str | None,
    *,
    out: Path | str,
    settings: Settings,
    progress: Progress,
    unfamiliarity: bool = False,
    accept_changes: bool = False,
    escape_ids: bool = False,
) -> int:
    """Write a saved model's predictions for a source, and return how many there are.

    It stops before scoring if a column that matters has gone blank, unless `accept_changes`, or
    if an id would need an apostrophe in `out`, unless `escape_ids`.
    """
    model = load_model(saved)
    inputs = [] if query else [source]
    check_output(out, inputs)
    shared = workspace_root(settings)
    shared.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scoring-", dir=shared) as scratch:
        folder = Path(scratch)
        (folder / "source").mkdir()
        rows = scoring_rows(source, query, settings.read, model.schema, folder / "source")
        count, partitions = _partition(rows, folder)
        if not escape_ids:
            check_ids(
                rows.select(pl.selectors.by_name(model.schema.carried, require_all=False)), out
            )
        if isinstance(model, Model) and count and not accept_changes:
            accept_with = "--accept-changes (scoring.accept_changes on a schedule)"
            check_inputs(model, rows_at(rows, sampled_positions(count)), accept_with=accept_with)
        if partitions == 1:
            frames = [model.predict(_read(folder, "rows", 0), unfamiliarity=unfamiliarity)]
            write_table(frames, out, inputs)
            return count

        from tabgraph.runtime.cluster import dask_mapper

        # The registry's files need not be where the workers can see them.
        shutil.copytree(saved, folder / "model")
        with dask_mapper(settings.scheduler, shared) as mapper:
            done = mapper(partial(_score_partition, folder, unfamiliarity), range(partitions))

            def scored(number: int, _: object) -> pl.DataFrame:
                progress("predict", (number + 1) / partitions)
                return _read(folder, "scored", number)

            write_table(map(scored, range(partitions), done), out, inputs)
        _loaded.cache_clear()
        return count


def _partition(rows: pl.LazyFrame, folder: Path) -> tuple[int, int]:
    """Write the rows as numbered files, and count both. An empty table is one empty file."""
    rows.clear().collect().write_ipc(folder / "rows-0.arrow")
    count = number = 0
    for number, batch in enumerate(rows.collect_batches(chunk_size=PARTITION_ROWS)):
        batch.write_ipc(folder / f"rows-{number}.arrow", compression="lz4")
        count += batch.height
    return count, number + 1


def _score_partition(folder: Path, unfamiliarity: bool, number: int) -> None:
    rows = _read(folder, "rows", number)
    scored = _loaded(folder / "model").predict(rows, unfamiliarity=unfamiliarity)
    with atomic(folder / f"scored-{number}.arrow") as draft:
        scored.write_ipc(draft)


def _read(folder: Path, kind: str, number: int) -> pl.DataFrame:
    return pl.read_ipc((folder / f"{kind}-{number}.arrow").read_bytes())


@lru_cache(maxsize=1)
def _loaded(saved: Path) -> Predictor:
    return load_model(saved)
