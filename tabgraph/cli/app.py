"""The commands, and how a mistake or a fault ends one."""

import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import Annotated

import typer

from tabgraph import __version__
from tabgraph.cli import (
    backtest,
    evaluate,
    explain,
    graph,
    inspect,
    nightly,
    predict,
    recommend,
    serve,
    status,
    train,
    tune,
    versions,
)
from tabgraph.errors import InputError
from tabgraph.redaction import Hiding, noted
from tabgraph.runtime.environment import collect_garbage_rarely, configure_libraries
from tabgraph.runtime.faults import described, errors_hidden, is_bug

FAULT, MISTAKE = 1, 2

app = typer.Typer(
    help="Learn from a table as a graph of its rows and a graph of its columns.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(train.demo)
app.command()(train.train)
app.command()(predict.predict)
app.command()(evaluate.evaluate)
app.command()(serve.serve)
app.command()(recommend.recommend)
app.command()(predict.export)
app.command()(inspect.inspect)
app.command()(explain.explain)
app.command()(explain.audit)
app.command()(explain.importance)
app.command()(backtest.backtest)
app.command()(tune.tune)
app.command()(graph.graph)
app.command()(nightly.ui)
app.command()(nightly.schedule)
app.command()(status.status)
app.command()(versions.promote)
app.command()(versions.rollback)
app.command()(versions.update)
app.command()(versions.purge)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"tabgraph {__version__}")
        raise typer.Exit


@app.callback()
def _before_a_command(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    configure_libraries()
    collect_garbage_rarely()


def main() -> None:
    for argument in sys.argv[1:]:
        noted(argument)
    with redirect_stdout(Hiding(sys.stdout)), redirect_stderr(Hiding(sys.stderr)):
        try:
            with errors_hidden():
                app(prog_name="tabgraph")
        except Exception as error:
            if is_bug(error):
                raise
            print(f"Error: {described(error)}", file=sys.stderr)
            sys.exit(MISTAKE if isinstance(error, InputError) else FAULT)
