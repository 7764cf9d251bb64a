"""`recommend`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tabgraph.cli import options
from tabgraph.cli.predict import EscapeIds, Out
from tabgraph.cli.printing import output
from tabgraph.data.names import counted
from tabgraph.errors import InputError


def recommend(
    model: options.ModelName,
    *,
    out: Out,
    k: Annotated[int | None, Option("-k", "--k", help="Items for each user.")] = None,
    users: Annotated[
        Path | None, Option(metavar="TABLE", help="Only for the users in this table.")
    ] = None,
    histories: Annotated[
        Path | None, Option(metavar="TABLE", help="For this table's users, known by its pairs.")
    ] = None,
    escape_ids: EscapeIds = False,
    version: options.ModelVersion = None,
    config: options.Config = None,
    assignments: options.Set = None,
) -> None:
    """Write each user's top k unseen items: one row for each user and item, best first."""
    from tabgraph.io.ids import id_columns, id_schema
    from tabgraph.io.read import scan_table
    from tabgraph.io.write import check_ids, check_output, write_table
    from tabgraph.tracking.locating import model_folder

    if users and histories:
        raise InputError("Give --users or --histories, not both.")
    settings, saved = (
        options.reading_settings(config, assignments, "recommender.k"),
        model_folder(model, version),
    )
    inputs = [path for path in (saved, users, histories) if path]
    check_output(out, inputs)

    from tabgraph.recommend.model import Recommender

    trained, asked = Recommender.load(saved), None
    if histories:
        table = scan_table(histories, settings.read, trained.schema)
        trained = trained.with_histories(*id_columns(table, trained.user, trained.item))
    if users:
        table = scan_table(users, settings.read, id_schema(trained.user))
        (listed,) = id_columns(table, trained.user)
        asked = listed.alias("id").drop_nulls().unique(maintain_order=True)
    if k is None and "k" in settings.recommender.model_fields_set:
        k = settings.recommender.k
    chosen = trained.interactions.users.values if asked is None else asked
    if not escape_ids:
        for name, ids in (
            (trained.user, chosen),
            (trained.item, trained.interactions.items.values),
        ):
            check_ids(ids.to_frame(name).lazy(), out)
    write_table(trained.recommendations(asked, k), out, inputs)
    count = len(chosen)
    output.print(f"Wrote the recommendations of {counted(count, 'user')} to {out}")
    if asked is not None and (unknown := (trained.interactions.users.positions(asked) < 0).sum()):
        output.print(f"{unknown:,} of them are unknown, and got the most popular items.")
