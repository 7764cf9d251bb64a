"""`predict` and `export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tabgraph.cli import options
from tabgraph.cli.printing import output
from tabgraph.errors import InputError


def predict(
    model: options.ModelName,
    table: options.Source,
    *,
    out: Annotated[Path, Option(metavar="FILE", help="Its suffix chooses the format.")],
    version: options.ModelVersion = None,
    unfamiliarity: Annotated[
        bool, Option("--unfamiliarity", help="Add each row's distance from the training rows.")
    ] = False,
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
