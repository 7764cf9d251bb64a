"""`predict` and `export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tabgraph.cli import options
from tabgraph.cli.printing import output
from tabgraph.data.names import counted
from tabgraph.errors import InputError

Out = Annotated[str, Option(metavar="FILE", help="Or an s3:// URL. Its suffix is the format.")]
EscapeIds = Annotated[
    bool, Option("--escape-ids", help="In CSV, put ' before an id that looks like a formula.")
]


def predict(
    model: options.ModelName,
    table: options.Source,
    *,
    out: Annotated[
        str,
        Option(
            metavar="FILE_OR_URL",
            help="A file or s3:// URL, whose suffix is the format; or a database's URL.",
        ),
    ],
    out_table: Annotated[
        str | None, Option(metavar="NAME", help="The table, with postgresql:// or sqlite:///.")
    ] = None,
    key: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Names each row written. Repeatable.")
    ] = None,
    column: Annotated[
        list[str] | None, Option(metavar="NAME", help="A column to copy too. Repeatable.")
    ] = None,
    append: Annotated[bool, Option("--append", help="Keep the earlier scores.")] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Write even a table that tabgraph did not make.")
    ] = False,
    track: Annotated[
        bool, Option("--track", help="As a schedule does: add version and time, and monitor.")
    ] = False,
    version: options.ModelVersion = None,
    interval: Annotated[
        float | None,
        Option(metavar="COVERAGE", help="Add `lower` and `upper`, which hold this share: 0.9."),
    ] = None,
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
    from tabgraph.config.run import ScoringSettings
    from tabgraph.tracking.locating import model_folder_soon

    if interval is not None and not 0 < interval < 1:
        raise InputError(f"--interval is between 0 and 1, such as 0.9, not {interval:g}.")
    settings = options.reading_settings(config, assignments)
    scoring = ScoringSettings(
        source=table,
        query=query,
        out=out,
        table=out_table,
        key=tuple(key or ()),
        columns=tuple(column or ()),
        append=append,
        overwrite=overwrite,
        escape_ids=escape_ids,
        accept_changes=accept_changes,
        interval=interval,
    )
    if track:
        from tabgraph.tracking.scoring_run import score_and_track

        done = score_and_track(model, scoring, settings, version, unfamiliarity=unfamiliarity)
        output.print(done.reason)
        return
    with model_folder_soon(model, version, meanwhile="tabgraph.tracking.scoring") as saved:
        from tabgraph.tracking.scoring import scored

        with scored(saved, scoring, settings, unfamiliarity) as batch:
            output.print(f"Wrote {counted(batch.count, 'prediction')} to {batch.write()}")


def export(
    name: options.RegisteredName,
    *,
    out: Annotated[Path, Option(metavar="FOLDER", help="A folder that does not exist yet.")],
    version: options.ModelVersion = None,
) -> None:
    """Copy a registered model into a folder, which needs no MLflow."""
    import shutil

    from tabgraph.files import atomic
    from tabgraph.model.folder import guard_rows
    from tabgraph.tracking.locating import model_folder

    if out.exists():
        raise InputError(f"{str(out)!r} exists already.")
    saved = model_folder(name, version)
    with atomic(out) as draft:
        shutil.copytree(saved, draft)
        guard_rows(draft)
    output.print(f"Saved {name} to {out}")
