"""`backtest`."""

from typing import Annotated

from typer import Option

from tabgraph.cli import options
from tabgraph.cli.printing import output, print_frame
from tabgraph.errors import InputError


def backtest(
    table: options.OptionalSource = None,
    *,
    target: options.Target = None,
    time: options.Time = None,
    nights: Annotated[int, Option(min=1, help="How many past nights to replay.")] = 5,
    name: options.Name = None,
    model: options.Model = None,
    preset: options.Preset = None,
    task: options.Task = None,
    objective: options.Objective = None,
    metric: options.Metric = None,
    exposure: options.Exposure = None,
    key: options.Key = None,
    group: options.Group = None,
    query: options.Query = None,
    config: options.Config = None,
    assignments: options.Set = None,
) -> None:
    """Replay past nights: train up to each cut, and score the rows that followed."""
    from tabgraph.tracking.request import check_request, model_name

    data = {"target": target, "task": task, "key": key, "group": group, "time": time}
    chosen = {"source": table, "query": query, "name": name, "model": model, "preset": preset}
    settings = options.settings_from(
        config,
        assignments,
        data=data | {"exposure": exposure},
        objective=objective,
        metric=metric,
        **chosen,
    )
    if not (settings.data.target and settings.data.time):
        raise InputError("A backtest needs --target and --time, or the same in a settings file.")
    check_request(settings)

    import polars as pl

    from tabgraph.tracking.backtest import PAGE, backtest
    from tabgraph.tracking.job import started
    from tabgraph.tracking.removals import removed_keys
    from tabgraph.tracking.store import artifact_address, run_address

    name = model_name(settings)
    # Under a name of its own, so that it neither holds up nor changes the model's nights.
    with started("backtest", f"{name[:90]}-backtest", settings) as job:
        replayed = backtest(job, removed_keys(name), nights)
    lines = [
        {"scored": night.span, "learned_from": night.trained_rows, "rows": len(night.held_out.rows)}
        | {contender: night.held_out.score(contender) for contender in night.held_out.outputs}
        for night in replayed
    ]
    output.print(f"\nThe {replayed[0].held_out.measure} on the rows after each cut:")
    print_frame(pl.DataFrame(lines))
    output.print(f"Run: {run_address(job.run.id)}\nPlot: {artifact_address(job.run.id, PAGE)}")
