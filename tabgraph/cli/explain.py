"""`explain`, `audit` and `importance`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tabgraph.cli import options
from tabgraph.cli.printing import output, print_frame, printable
from tabgraph.data.names import counted
from tabgraph.errors import InputError
from tabgraph.tracking.locating import model_folder

if TYPE_CHECKING:
    import polars as pl

    from tabgraph.config import Settings
    from tabgraph.model.model import Model

FIRST_ROWS = 3
CELLS_AT_A_TIME = 4_000_000

Top = Annotated[int, Option(min=1, help="How many lines to print.")]
Out = Annotated[
    Path | None, Option(metavar="FILE", help="Write all lines here. Its suffix chooses the format.")
]


def explain(
    model: options.ModelName,
    table: options.Source,
    *,
    rows: Annotated[
        list[int] | None,
        Option("--row", min=0, help="A row, from 0. Repeatable. By default, the first three."),
    ] = None,
    neighbours: Annotated[int, Option(min=0, help="How many training rows to show.")] = 5,
    columns: Annotated[int, Option(min=0, help="How many columns to show.")] = 5,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object a row.")] = False,
    version: options.ModelVersion = None,
    query: options.Query = None,
    config: options.Config = None,
    assignments: options.Set = None,
) -> None:
    """Show the training rows and the columns behind some rows' predictions."""
    import numpy as np

    settings = options.reading_settings(config, assignments)
    with _opened(model_folder(model, version), table, query, settings) as opened:
        from tabgraph.explain import prediction
        from tabgraph.io.selecting import rows_at

        height = opened.height
        if rows and max(rows) >= height:
            raise InputError(f"There is no row {max(rows)}: the table has {height:,}, from 0.")
        positions = rows or list(range(min(height, FIRST_ROWS)))
        distinct, places = np.unique(positions, return_inverse=True)
        found = prediction.explain(
            opened.model, rows_at(opened.rows, distinct)[places], neighbours, columns
        )
    if as_json:
        for position, line in zip(positions, found.as_json(), strict=True):
            print(json.dumps({"row": position} | json.loads(line)))
        return
    for position, (row, predicted, *chance) in zip(
        positions, found.predictions.rows(), strict=True
    ):
        probability = f", with probability {chance[0]:.3f}" if chance else ""
        output.print(f"Row {position}: predicted {printable(predicted)}{probability}\n")
        for frame in (found.neighbours, found.columns):
            print_frame(frame.filter(row=row).drop("row"))
    output.print("An effect is how far the prediction falls without that neighbour or value.")


def audit(
    model: options.ModelName,
    table: options.Source,
    *,
    top: Top = 20,
    out: Out = None,
    version: options.ModelVersion = None,
    query: options.Query = None,
    config: options.Config = None,
    assignments: options.Set = None,
) -> None:
    """Rank a table's labelled rows, the most suspect label first."""
    settings = options.reading_settings(config, assignments)
    with _opened(model_folder(model, version), table, query, settings, out) as opened:
        from tabgraph.explain.suspects import table_suspects

        chunks = opened.rows.collect_batches(chunk_size=opened.rows_at_a_time)
        ranked = table_suspects(opened.model, chunks)
        print_frame(ranked.head(top))
        output.print(f"Ranked {counted(ranked.height, 'row')}, numbered from 0.")
        if skipped := opened.height - ranked.height:
            output.print(f"Left out, with no label or one that the model lacks: {skipped:,}.")
        opened.write(ranked, out)


def importance(
    model: options.ModelName,
    table: options.Source,
    *,
    top: Top = 20,
    out: Out = None,
    version: options.ModelVersion = None,
    query: options.Query = None,
    config: options.Config = None,
    assignments: options.Set = None,
) -> None:
    """Show which columns a model relies on, and which pairs of them interact."""
    import numpy as np

    settings = options.reading_settings(config, assignments)
    with _opened(model_folder(model, version), table, query, settings, out) as opened:
        from tabgraph.data.rows import subset
        from tabgraph.explain.importance import table_importance
        from tabgraph.io.selecting import rows_at

        sample = rows_at(opened.rows, subset(np.arange(opened.height), opened.rows_at_a_time))
        measured = table_importance(opened.model, sample)
        print_frame(measured.head(top))
        if opened.model.column_links:
            pairs = opened.model.column_links.pairs(opened.model.encoder.column_names)
            output.print(f"Interacting pairs: {pairs.height or 'none'}")
            print_frame(pairs.head(top))
        opened.write(measured, out)


@dataclass(frozen=True)
class _Opened:
    model: Model
    rows: pl.LazyFrame
    height: int
    files: list[Path]

    @property
    def rows_at_a_time(self) -> int:
        return max(1_000, min(50_000, CELLS_AT_A_TIME // len(self.model.encoder.column_names)))

    def write(self, frame: pl.DataFrame, out: Path | None) -> None:
        from tabgraph.io.write import write_table

        if out:
            write_table([frame], out, self.files)
            output.print(f"Wrote {counted(frame.height, 'line')} to {out}")


@contextmanager
def _opened(
    saved: Path, source: str, query: str | None, settings: Settings, out: Path | None = None
) -> Iterator[_Opened]:
    import tempfile

    import polars as pl

    from tabgraph.io.read import table_files
    from tabgraph.io.sources import is_local, scoring_rows
    from tabgraph.io.write import check_output
    from tabgraph.model.model import Model

    files = [Path(source), *table_files(source), saved] if is_local(source) else [saved]
    if out:
        check_output(out, files)
    model = Model.load(saved)
    with tempfile.TemporaryDirectory(prefix="tabgraph-") as scratch:
        rows = scoring_rows(source, query, settings.read, model.encoder.schema, Path(scratch))
        if not (height := rows.select(pl.len()).collect().item()):
            raise InputError("The table has no rows.")
        yield _Opened(model, rows, height, files)
