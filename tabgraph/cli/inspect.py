"""`tabgraph inspect`: how each column of a table is read and used."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from tabgraph.cli import options
from tabgraph.cli.options import settings_from
from tabgraph.cli.printing import output, printable
from tabgraph.data.names import counted

if TYPE_CHECKING:
    import polars as pl

    from tabgraph.data.schema import Column

SHOWN_CELLS = 2_000_000


def inspect(
    table: Annotated[Path, Argument(metavar="TABLE", help="A file, folder or glob.")],
    *,
    target: options.Target = None,
    task: options.Task = None,
    key: options.Key = None,
    group: options.Group = None,
    time: options.Time = None,
    config: options.Config = None,
    assignments: options.Set = None,
) -> None:
    """Show how each column of a table is read and used."""
    import polars as pl

    from tabgraph.data.notes import table_notes
    from tabgraph.data.target import infer_target
    from tabgraph.io.read import scan_with_schema

    data = {"target": target, "task": task, "key": key, "group": group, "time": time}
    settings = settings_from(config, assignments, data=data)
    with tempfile.TemporaryDirectory(prefix="tabgraph-") as scratch:
        rows, schema = scan_with_schema(table, settings.read, settings.data, Path(scratch))
        height, width = rows.select(pl.len()).collect().item(), len(schema.all_columns)
        sample = rows.gather_every(-(-height * width // SHOWN_CELLS)).collect()
        target_use, notes = "", []
        if schema.target:
            labels = rows.select(pl.nth(schema.target_position)).collect().to_series()
            found = infer_target(labels, settings.data)
            task_words = f"{len(found.labels)} classes" if found.labels else "regression"
            target_use, notes = f"target: {task_words}", table_notes(sample, schema, found)

    lines = [("Column", "Read as", "Used as", "Missing", "Examples")] + [
        (
            printable(column.name),
            _read_as(column, values),
            target_use if column is schema.target else _use(column),
            f"{values.null_count() / len(values):.1%}" if values.has_nulls() else "",
            _examples(values),
        )
        for column, values in zip(schema.all_columns, sample.get_columns(), strict=True)
    ]
    widths = [min(40, max(map(len, cells))) for cells in zip(*lines, strict=True)]
    output.print(f"{counted(height, 'row')}, {counted(width, 'column')}")
    output.print(
        "\n".join("  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines)
    )
    for note in notes:
        output.print(note)
    output.print(
        "To change a choice: --set data.kinds.COLUMN=number|category|text|tags|id|ignored|..."
    )


def _read_as(column: Column, values: pl.Series) -> str:
    spelling = column.spelling
    dtype = values.dtype if spelling.is_words else spelling.dtype
    dtype = values.dtype if values.dtype.is_numeric() else dtype
    details = {
        "decimal comma": spelling.decimal == "," and spelling.type == "number",
        "day first": spelling.day_first is True,
        "month first": spelling.day_first is False,
        "year first": spelling.year_first,
        f"in {spelling.unit}": spelling.unit,
    }
    return ", ".join([dtype.base_type().__name__, *(words for words, on in details.items() if on)])


def _use(column: Column) -> str:
    if column.role == "exposure":
        return "exposure, multiplies the prediction"
    if column.role != "feature":
        return column.role
    if column.kind == "id":
        return "id, carried along"
    if column.coded or column.wordy:
        return "number and category" if column.coded else "category and text"
    if column.kind == "vector" and column.size:
        return f"vector of {column.size:,}"
    if column.is_embedded:
        return column.kind
    return f"{column.kind} ({column.width} numbers)" if column.width > 1 else column.kind


def _examples(values: pl.Series) -> str:
    cells = values.alias("").drop_nulls().head(50).to_list()
    first = dict.fromkeys(str(cell)[:24] for cell in cells)
    return printable(", ".join(list(first)[:3]))
