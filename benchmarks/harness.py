"""What every benchmark shares: its command line, and a results file that lets it resume."""

import argparse
import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import polars as pl

Figures = dict[str, Any]


class Benchmark:
    """Measures each case once and appends it to a JSON Lines file, so a rerun skips it."""

    def __init__(self, name: str, description: str | None) -> None:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("data", type=Path, help="folder of Parquet tables")
        parser.add_argument("--results", type=Path, default=Path("benchmarks/results"))
        parser.add_argument(
            "--only",
            action="append",
            default=[],
            metavar="FIELD=A,B",
            help="measure only the cases whose field has one of these values",
        )
        arguments = parser.parse_args()
        self.data: Path = arguments.data
        self.only = {field: v.split(",") for field, v in (o.split("=") for o in arguments.only)}
        arguments.results.mkdir(parents=True, exist_ok=True)
        self.file: Path = arguments.results / f"{name}.jsonl"
        self.file.touch()

    def records(self) -> list[Figures]:
        return [json.loads(line) for line in self.file.read_text().splitlines()]

    def measure(self, run: Callable[..., Figures], **case: str | float) -> None:
        """Record `run(**case)`, unless it is already recorded or filtered out."""
        if any(str(case.get(field)) not in values for field, values in self.only.items()):
            return
        if any(case.items() <= record.items() for record in self.records()):
            return
        line = json.dumps(case | run(**case))
        print(line, flush=True)
        with self.file.open("a") as results:
            print(line, file=results)

    def means(self, by: Sequence[str], spread: Sequence[str] = ()) -> pl.DataFrame:
        """Each figure's mean over the repeats, and the deviation of those in `spread`."""
        records = pl.from_dicts(self.records(), infer_schema_length=None)
        figures = pl.selectors.numeric().exclude("seed", *by)
        deviations = [pl.col(name).std().alias(f"{name}_sd") for name in spread]
        return records.group_by(by, maintain_order=True).agg(figures.mean(), *deviations)


def timed[T](run: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    return run(), time.perf_counter() - start


def show(table: pl.DataFrame) -> None:
    with pl.Config(
        tbl_formatting="MARKDOWN",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
        tbl_rows=-1,
        tbl_cols=-1,
        tbl_width_chars=250,
    ):
        print(table.with_columns(pl.selectors.float().round_sig_figs(4)), end="\n\n")
