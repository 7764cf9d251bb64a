"""Sending a batch of scores to a file, an object in S3 or a table of a database."""

import re
from collections.abc import Iterable, Sequence

import polars as pl

from tabgraph.config.run import OutputSettings
from tabgraph.data.names import listed
from tabgraph.errors import InputError
from tabgraph.io.database import is_database
from tabgraph.io.write import check_output, write_table


def check_destination(output: OutputSettings, inputs: Sequence[str]) -> None:
    """Refuse a destination before any work is done."""
    if is_database(output.out) != bool(output.table):
        raise InputError(
            "--out-table (scoring.table on a schedule) goes with a postgresql or sqlite URL: "
            "give both."
        )
    if output.table:
        from tabgraph.io.sql_table import check_table  # A file does without SQLAlchemy.

        check_table(output.out, output.table, output.overwrite)
    else:
        check_output(_file(output, "0"), inputs)


def check_key(rows: pl.LazyFrame, key: Sequence[str]) -> None:
    """Refuse a key that does not name each row, once."""
    keys = rows.select(pl.selectors.by_name(*key)).collect()
    if any(column.has_nulls() for column in keys):
        raise InputError(f"Every row needs a key, but {listed(key)} has gaps.")
    if len(repeated := keys.filter(keys.is_duplicated())):
        cells = [*map(str, repeated.row(0))]  # In quotes, by which `purge` finds a key.
        raise InputError(
            f"The key {listed(key)} must name one row, but {listed(cells)} is repeated. "
            "Add a column to the key."
        )


def send(frames: Iterable[pl.DataFrame], output: OutputSettings, batch: str) -> str:
    """Write all of the frames or none, and say where. `batch` is the same in a rerun."""
    if not output.table:
        write_table(frames, file := _file(output, batch), [])
        return file
    from tabgraph.io.sql_table import write_rows

    key = output.key if output.append else ()
    if output.append and not key:
        frames, key = (
            (f.with_columns(scoring_batch=pl.lit(batch)) for f in frames),
            ("scoring_batch",),
        )
    write_rows(frames, output.out, output.table, key=key, overwrite=output.overwrite)
    return f"the table {output.table!r}"


def _file(output: OutputSettings, batch: str) -> str:
    """An appended batch is a file of its own: scores.csv.gz becomes scores-BATCH.csv.gz."""
    if not output.append:
        return output.out
    return re.sub(r"(?i)\.\w+(\.gz)?$", lambda suffix: f"-{batch}{suffix[0]}", output.out)
