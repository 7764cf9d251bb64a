"""What a user should know about how their columns are used."""

import polars as pl

from tabgraph.table.schema import Schema
from tabgraph.table.target import Target


def table_notes(sample: pl.DataFrame, schema: Schema, target: Target) -> list[str]:
    return list(target.notes)
