"""Split a table, fit its encoder on the training rows, and write the three sides as arrays."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import polars as pl

from tabgraph.config import Settings
from tabgraph.data.dataset import SIDES, Dataset
from tabgraph.data.encode import Encoder
from tabgraph.data.folds import TEST, TRAIN, split
from tabgraph.data.identity import identify, identities
from tabgraph.data.notes import table_notes
from tabgraph.data.rows import Rows, subset
from tabgraph.data.schema import Schema, infer_schema
from tabgraph.data.target import infer_target
from tabgraph.errors import InputError
from tabgraph.files import array_writer
from tabgraph.pipeline.summary import Summary, summarised

CELLS_AT_A_TIME = 2_000_000
SAMPLED_CELLS = 20_000_000


def ingest(
    table: pl.LazyFrame,
    settings: Settings,
    out: Path,
    schema: Schema | None = None,
    validation: pl.DataFrame | None = None,
) -> None:
    """Streams the table three times, and holds only a few numbers for each row.

    With `validation` rows given, the whole table trains.
    """
    with summarised(out) as summary:
        data = settings.data
        schema = schema or infer_schema(table, data, settings.read)
        labels = table.select(pl.nth(table.collect_schema().names().index(str(data.target))))
        column = labels.collect(engine="streaming").to_series()
        target = infer_target(column, data)
        targets = target.encode(column)
        del column

        known = [
            identify(chunk, schema.features(chunk), schema, data) for _, chunk in _chunks(table)
        ]
        key_type = np.result_type(*(chunk.pop("key") for chunk in known))
        digest, group, time = (
            np.concatenate([chunk.pop(name) for chunk in known])
            for name in ("digest", "group", "time")
        )
        sides = np.full(len(digest), TRAIN, np.int8)
        if validation is None:
            sides = split(digest, group, time, targets, bool(target.labels), data)
        np.save(out / "seen.npy", identities(digest, data)[sides != TEST])
        del digest, group, time

        training = np.flatnonzero(sides == TRAIN)
        sample = _rows_at(table, subset(training, max(1_000, SAMPLED_CELLS // len(schema.columns))))
        shorten_tails = settings.gcn.architecture != "paper"
        encoder = Encoder.fit(sample, targets[training], schema, target, data, shorten_tails)
        encoder.save(out / "encoder")
        _write_sides(table, encoder, sides, key_type, out)
        if validation is not None:
            encoder.encode(validation).save(out / "valid")
        summary.notes += table_notes(sample, schema, target)
        _describe(Dataset.load(out), summary)


def _chunks(table: pl.LazyFrame) -> Iterator[tuple[slice, pl.DataFrame]]:
    size, start = max(256, CELLS_AT_A_TIME // len(table.collect_schema())), 0
    for chunk in table.collect_batches(chunk_size=size):
        yield slice(start, start + chunk.height), chunk
        start += chunk.height


def _rows_at(table: pl.LazyFrame, positions: np.ndarray) -> pl.DataFrame:
    return pl.concat(
        chunk[positions[slice(*np.searchsorted(positions, [span.start, span.stop]))] - span.start]
        for span, chunk in _chunks(table)
    )


def _write_sides(
    table: pl.LazyFrame, encoder: Encoder, sides: np.ndarray, key_type: np.dtype, out: Path
) -> None:
    sizes = np.bincount(sides, minlength=len(SIDES))
    with ExitStack() as files:
        append = {
            (side, field.name): files.enter_context(
                array_writer(out / name / f"{field.name}.npy", size)
            )
            for side, (name, size) in enumerate(zip(SIDES, sizes, strict=True))
            for field in fields(Rows)
        }
        written = 0
        for span, chunk in _chunks(table):
            written = span.stop
            if written > len(sides):
                break
            rows = encoder.encode(chunk)
            rows = replace(rows, position=rows.position + span.start, key=rows.key.astype(key_type))
            for side in range(len(SIDES)):
                for name, array in vars(rows[np.flatnonzero(sides[span] == side)]).items():
                    append[side, name](array)
        if written != len(sides):
            raise OSError("The table changed while it was being read.")


def _describe(dataset: Dataset, summary: Summary) -> None:
    encoder, sides = dataset.encoder, [getattr(dataset, side) for side in SIDES]
    if not len(dataset.train.labelled):
        raise InputError(f"No training row has a {encoder.target.name!r} and a weight above zero.")
    unlabelled = sum(int(np.isnan(rows.target).sum()) for rows in sides)
    summary.figures |= {f"{name}_rows": len(rows) for name, rows in zip(SIDES, sides, strict=True)}
    summary.figures |= {"unlabelled_rows": unlabelled, "used_columns": len(encoder.used_columns)}
    if unlabelled:
        summary.notes.append(
            f"{unlabelled:,} rows have no {encoder.target.name!r}: they are unlabelled."
        )
    offered = {*encoder.schema.number_columns, *encoder.schema.category_columns}
    dropped = [encoder.schema.columns[i].name for i in sorted(offered - set(encoder.used_columns))]
    if dropped:
        names = ", ".join(map(repr, dropped[:10])) + (", ..." if len(dropped) > 10 else "")
        summary.notes.append(
            f"Dropped, as empty, constant or never repeating in the training rows: {names}."
        )
