"""`predict` and `export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tabgraph.cli import options
from tabgraph.cli.printing import output
from tabgraph.errors import InputError

Out = Annotated[str, Option(metavar="FILE", help="Or an s3:// URL. Its suffix is the format.")]
EscapeIds = Annotated[
    bool, Option("--escape-ids", help="In CSV, put ' before an id that looks like a formula.")
]


def predict(
    model: options.ModelName,
    table: options.Source,
    *,
    out: Out,
    version: options.ModelVersion = None,
    unfamiliarity: Annotated[
        bool, Option("--unfamiliarity", help="Add each row's distance from the training rows.")
    ] = False,
    accept_changes: Annotated[
        bool, Option("--accept-changes", help="Go on if a column has become unknown or missing.")
    ] = False,
    escape_ids: EscapeIds = False,
    query: options.Query = None,
    config: options.Config = None,
    assignments: options.Set = None,
) -> None:
    """Write one prediction for each row of a table, in order."""
    from tabgraph.tracking.locating import model_folder

    settings, saved = options.reading_settings(config, assignments), model_folder(model, version)

    from tabgraph.runtime.console import shown_progress
    from tabgraph.tracking.scoring import score_table

    with shown_progress("predict") as progress:
        count = score_table(
            saved,
            table,
            query,
            out=out,
            settings=settings,
            progress=progress,
            unfamiliarity=unfamiliarity,
            accept_changes=accept_changes,
            escape_ids=escape_ids,
        )
    output.print(f"Wrote {count:,} predictions to {out}")


def export(
    name: options.RegisteredName,
    *,
    out: Annotated[Path, Option(metavar="FOLDER", help="A folder that does not exist yet.")],
    version: options.ModelVersion = None,
) -> None:
    """Copy a registered model into a folder, which needs no MLflow."""
    import shutil

    from tabgraph.files import atomic
    from tabgraph.tracking.locating import model_folder

    if out.exists():
        raise InputError(f"{str(out)!r} exists already.")
    saved = model_folder(name, version)
    with atomic(out) as draft:
        shutil.copytree(saved, draft)
    output.print(f"Saved {name} to {out}")
