"""`graph`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tabgraph.cli import options
from tabgraph.cli.printing import output
from tabgraph.data.names import counted


def graph(
    table: options.Source,
    *,
    out: Annotated[Path, Option(metavar="DIR", help="A folder for the Parquet edges.")],
    k: Annotated[int | None, Option("--k", help="Neighbours of each row. 16 by default.")] = None,
    sparsifier: Annotated[
        str | None, Option(help="knn, mutual_knn, weighted_epsilon or epsilon.")
    ] = None,
    recall: Annotated[float | None, Option(help="The least recall. 0.99 by default.")] = None,
    raw: Annotated[bool, Option("--raw", help="Use the numbers as they are, unscaled.")] = False,
    target: Annotated[str | None, Option(metavar="COLUMN", help="A label to leave out.")] = None,
    key: options.Key = None,
    query: options.Query = None,
    config: options.Config = None,
    assignments: options.Set = None,
) -> None:
    """Build a table's similarity graph alone."""
    settings = options.settings_from(
        config,
        assignments,
        source=table,
        query=query,
        data={"target": target, "key": key},
        graph={"k": k, "sparsifier": sparsifier, "recall": recall},
    )
    from tabgraph.pipeline.similarity import graph_table
    from tabgraph.runtime.console import shown_progress

    with shown_progress("graph") as progress:
        found = graph_table(settings, out, raw, progress)
    output.print(
        f"Wrote {found['edges']:,} edges between {found['rows']:,} rows to {out}. "
        f"Recall: {found['recall']:.4f}, measured on a sample against exact search."
    )
    if found["capped_rows"]:
        output.print(f"{counted(int(found['capped_rows']), 'row')} reached the cap of k edges.")
