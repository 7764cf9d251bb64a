"""`promote`, `rollback`, `update` and `purge`: changing the champion with no training."""

import shlex
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tabgraph.cli import options
from tabgraph.cli.closing import close
from tabgraph.cli.printing import output
from tabgraph.errors import InputError

if TYPE_CHECKING:
    from tabgraph.tracking.job import Job


def promote(
    name: options.RegisteredName,
    *,
    version: Annotated[int, Argument(help="The version to make champion.")],
    config: options.Config = None,
) -> None:
    """Make a version the champion, whatever the gate said."""
    from tabgraph.tracking import versions

    with _job("promote", name, config) as job:
        outcome = versions.promote(job, version)
    close(outcome)


def rollback(name: options.RegisteredName, *, config: options.Config = None) -> None:
    """Return to the champion before this one."""
    from tabgraph.tracking import versions

    with _job("rollback", name, config) as job:
        outcome = versions.roll_back(job)
    close(outcome)


def update(
    name: options.RegisteredName,
    table: options.OptionalSource = None,
    *,
    remove: Annotated[
        Path | None, Option(metavar="TABLE", help="A table whose key column names rows to remove.")
    ] = None,
    remove_key: Annotated[
        list[str] | None, Option(metavar="KEY", help="The key of a row to remove. Repeatable.")
    ] = None,
    query: options.Query = None,
    accept_changes: options.AcceptChanges = False,
    config: options.Config = None,
    assignments: options.Set = None,
) -> None:
    """Add labelled rows to the champion's graph, or remove rows by key."""
    if (table is None) == (remove is None and not remove_key):
        raise InputError("Give either a table of rows to add, or --remove or --remove-key.")
    from tabgraph.tracking import updates, versions

    with _job("update" if table else "removal", name, config, assignments) as job:
        if table:
            outcome = updates.add_rows(job, table, query, accept_changes)
        else:
            outcome = versions.remove_rows(job, remove, remove_key or [])
    close(outcome)
    if not table:
        numbers = [str(found.number) for found in versions.versions_with_removed_rows(name)]
        caches = "none" if job.workspace.is_empty() else job.workspace.folder
        output.print(f"Versions that still hold removed rows: {', '.join(numbers) or 'none'}")
        output.print(f"Caches that may still hold them: {caches}")
        output.print(f"To delete both: tabgraph purge {shlex.quote(name)}")


def purge(name: options.RegisteredName) -> None:
    """Delete a model's caches, and whatever else holds removed rows or their keys."""
    from tabgraph.config import make_settings
    from tabgraph.tracking import erasure, versions

    # Before the run starts, which a full disk would prevent.
    erasure.clear_caches(name, make_settings(versions.inherited_settings(name)))
    with _job("purge", name) as job:
        outcome = versions.purge(job)
    close(outcome)


def _job(
    kind: str, name: str, config: Path | None = None, assignments: list[str] | None = None
) -> AbstractContextManager[Job]:
    from tabgraph.config import make_settings
    from tabgraph.tracking.job import started
    from tabgraph.tracking.versions import inherited_settings

    given = options.given_settings(config, assignments)
    return started(kind, name, make_settings(inherited_settings(name), given))
