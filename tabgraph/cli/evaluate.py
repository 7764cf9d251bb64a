"""`evaluate`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from tabgraph.cli import options
from tabgraph.cli.closing import print_scores
from tabgraph.cli.printing import output
from tabgraph.errors import InputError


def evaluate(
    model: options.ModelName,
    table: options.Source,
    *,
    as_json: Annotated[bool, Option("--json", help="Print one flat object.")] = False,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="By default, in the model's workspace.")
    ] = None,
    version: options.ModelVersion = None,
    query: options.Query = None,
    config: options.Config = None,
    assignments: options.Set = None,
) -> None:
    """Score a model on a labelled table, and say how many of its rows the model had learned."""
    from tabgraph.tracking.locating import model_folder

    if report and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report's name must end in .html, not {report.name!r}.")
    settings, saved = options.reading_settings(config, assignments), model_folder(model, version)

    import tempfile

    from tabgraph.families import FAMILIES, load_model
    from tabgraph.io.sources import scoring_rows
    from tabgraph.pipeline.trained import Scores
    from tabgraph.pipeline.workspace import Workspace
    from tabgraph.report.page import write_report

    loaded, name = load_model(saved), Path(model).name
    with tempfile.TemporaryDirectory(prefix="tabgraph-") as scratch:
        rows = scoring_rows(table, query, settings.read, loaded.schema, Path(scratch))
        found = FAMILIES[loaded.family]().evaluate(loaded, rows)
    report = report or Workspace.of(settings, name).folder / "evaluation.html"
    write_report(found.page, f"{name}, version {version}" if version else name, report)
    if as_json:
        output.print(json.dumps(found.flat()))
        return
    metrics = {"all": found.metrics} | ({"not learned from": found.unseen} if found.unseen else {})
    print_scores(Scores("Rows", found.summary, metrics))
    output.print(f"Report: {report.absolute().as_uri()}")
