"""The keys of rows that must stay out of a model. They are kept in MLflow, for every machine."""

from pathlib import Path

import polars as pl

from tabgraph.tracking.runs import REMOVED_KEYS, Run, recent_runs
from tabgraph.tracking.store import artifact


def record_removal(run: Run, column: str, keys: pl.Series, scratch: Path) -> None:
    pl.DataFrame({"key": keys, "column": column}).write_parquet(scratch / REMOVED_KEYS)
    run.log_file(scratch / REMOVED_KEYS)
    run.tag(removal="recorded")


def removed_keys(model: str) -> dict[str, pl.Series]:
    """Every key ever removed, by the column that it is a value of."""
    runs = recent_runs(model, "tags.`tabgraph.removal` = 'recorded'", count=50_000)
    if not runs:
        return {}
    removed = pl.read_parquet([artifact(run.info.run_id, REMOVED_KEYS) for run in runs], glob=False)
    return {str(column): keys["key"].unique() for (column,), keys in removed.group_by("column")}
