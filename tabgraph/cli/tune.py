"""`tune`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tabgraph.cli import options
from tabgraph.cli.printing import output
from tabgraph.errors import InputError

if TYPE_CHECKING:
    from tabgraph.config import Settings


def tune(
    table: options.OptionalSource = None,
    *,
    target: options.Target = None,
    out: Annotated[Path, Option(metavar="FILE", help="The settings file to write.")] = Path(
        "tuned.yaml"
    ),
    trials: Annotated[int, Option(min=1, help="How many settings to try.")] = 20,
    folds: Annotated[int, Option(min=2, help="Folds of cross-validation.")] = 3,
    keep: Annotated[int, Option(min=1, help="How many of the best trials become members.")] = 1,
    name: options.Name = None,
    model: Annotated[str | None, Option(help="gcn (the default) or table2graph.")] = None,
    preset: options.Preset = None,
    task: options.Task = None,
    objective: options.Objective = None,
    metric: options.Metric = None,
    exposure: options.Exposure = None,
    key: options.Key = None,
    group: options.Group = None,
    time: options.Time = None,
    time_limit: options.TimeLimit = None,
    query: options.Query = None,
    config: options.Config = None,
    assignments: options.Set = None,
) -> None:
    """Search one model's settings, and write a file that `train` takes."""
    from tabgraph.config import make_settings, merged
    from tabgraph.tracking.request import check_request, model_name

    given = options.given_settings(
        config,
        assignments,
        source=table,
        query=query,
        name=name,
        model=model,
        preset=preset,
        objective=objective,
        metric=metric,
        time_limit=time_limit,
        data={
            "target": target,
            "task": task,
            "key": key,
            "group": group,
            "time": time,
            "exposure": exposure,
        },
    )
    if given.get("model", "auto") == "auto":
        given["model"] = "gcn"
    settings = make_settings(given)
    check_request(settings)
    if out.exists():
        raise InputError(f"{str(out)!r} exists already. Choose another --out.")

    import yaml

    from tabgraph.files import atomic
    from tabgraph.tracking import tuning
    from tabgraph.tracking.job import started
    from tabgraph.tracking.removals import removed_keys
    from tabgraph.tracking.store import run_address

    name = model_name(settings)
    # Under a name of its own, so that a long search does not hold up the model's nightly run.
    with started("tune", f"{name[:90]}-tuning", settings) as job:
        tuned = tuning.tune(job, given, removed_keys(name), trials=trials, folds=folds)
        content = merged(_portable(given, settings), tuned.changes(given["model"], keep))
        with atomic(out) as draft:
            draft.write_text(yaml.safe_dump(content, allow_unicode=True), encoding="utf-8")
        job.run.log_json(tuned.best.changes, "best.json")
        job.run.end("FINISHED", "tuned")
    output.print(
        f"Cross-validated {tuned.measure}: {tuned.best.score:.4g}, from {tuned.first.score:.4g}.\n"
        f"Run: {run_address(job.run.id)}\n"
        f"Next: tabgraph train{'' if 'source' in content else ' TABLE'} "
        f"--config {shlex.quote(str(out))}"
    )


def _portable(given: dict[str, Any], settings: Settings) -> dict[str, Any]:
    """The settings as they may be written anywhere: absolute paths, and no secrets."""
    from tabgraph.config.file import located
    from tabgraph.config.run import redacted

    kept = {name: value for name, value in given.items() if name not in ("webhook", "scoring")}
    kept["source"] = located(str(settings.source), Path.cwd())
    if redacted(kept["source"]) != kept["source"]:
        del kept["source"]
    return kept
