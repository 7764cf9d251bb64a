"""`train`, and `demo`, which trains on a table that needs no download."""

import shlex
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Option

from tabgraph.cli import options
from tabgraph.cli.closing import close
from tabgraph.cli.printing import output

if TYPE_CHECKING:
    from tabgraph.config import Settings


def train(
    table: options.OptionalSource = None,
    *,
    target: options.Target = None,
    name: options.Name = None,
    model: options.Model = None,
    preset: options.Preset = None,
    task: options.Task = None,
    objective: options.Objective = None,
    metric: options.Metric = None,
    exposure: options.Exposure = None,
    threshold: Annotated[
        float | None, Option(help="The probability above which the second class is predicted.")
    ] = None,
    key: options.Key = None,
    group: options.Group = None,
    time: options.Time = None,
    time_limit: options.TimeLimit = None,
    user: Annotated[
        str | None, Option(metavar="COLUMN", help="With --item, trains a recommender.")
    ] = None,
    item: Annotated[str | None, Option(metavar="COLUMN", help="What the user chose.")] = None,
    query: options.Query = None,
    accept_changes: options.AcceptChanges = False,
    force: Annotated[bool, Option("--force", help="Train even if nothing has changed.")] = False,
    config: options.Config = None,
    assignments: options.Set = None,
) -> None:
    """Train on a table, track the run, and publish the model."""
    settings = options.settings_from(
        config,
        assignments,
        source=table,
        query=query,
        name=name,
        model=model,
        preset=preset,
        objective=objective,
        metric=metric,
        threshold=threshold,
        time_limit=time_limit,
        data={
            "target": target,
            "task": task,
            "key": key,
            "group": group,
            "time": time,
            "exposure": exposure,
        },
        recommender={"user": user, "item": item},
    )
    run_training(settings, accept_changes, force)


def demo() -> None:
    """Train on scikit-learn's breast cancer table."""
    import polars as pl
    from sklearn.datasets import load_breast_cancer

    from tabgraph.files import atomic
    from tabgraph.runtime.environment import home

    bundled, file = load_breast_cancer(), home() / "demo" / "breast_cancer.csv"
    table = pl.DataFrame(bundled.data, bundled.feature_names.tolist(), orient="row")
    with atomic(file) as draft:
        table.with_columns(diagnosis=bundled.target_names[bundled.target]).write_csv(draft)
    output.print(f"tabgraph train {shlex.quote(str(file))} --target diagnosis")
    train(str(file), target="diagnosis")


def run_training(settings: Settings, accept_changes: bool, force: bool) -> None:
    from tabgraph.config.file import located
    from tabgraph.families import family_of
    from tabgraph.io.sources import is_local
    from tabgraph.runtime.alerts import alerting
    from tabgraph.tracking.request import check_request, model_name

    name, source = model_name(settings), str(settings.source)
    with alerting(settings, name):
        check_request(settings)
    settings = settings.model_copy(update={"name": name, "source": located(source, Path.cwd())})

    from tabgraph.runtime.prefect_server import prefect_api

    with alerting(settings, name), prefect_api(meanwhile=_warm_up):
        from tabgraph.flows.train import train as flow
        from tabgraph.tracking.job import Outcome, Refused

        try:
            # Prefect unwraps the state that the flow returns.
            outcome = cast(Outcome, flow(settings, accept_changes, force))
        except Refused as refused:
            outcome = refused.outcome
    table = shlex.quote(source) if is_local(source) else "TABLE"
    close(outcome, family_of(settings).next_command.format(name=shlex.quote(name), table=table))


def _warm_up() -> None:
    """Import the libraries and open MLflow's store, which takes as long as a server's start."""
    import_module("tabgraph.flows.train")
    import_module("tabgraph.report.tabular")
    import_module("tabgraph.tracking.store").client()
