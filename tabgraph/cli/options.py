"""The options that commands share, and the settings that they add up to."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tabgraph.errors import InputError

if TYPE_CHECKING:
    from tabgraph.config import Settings

_PLACES = ("scheduler", "workspace")
_SOURCE = "A file, folder, glob or s3:// URL, or a database URL with --query."
Source = Annotated[str, Argument(metavar="TABLE", help=_SOURCE)]
OptionalSource = Annotated[str | None, Argument(metavar="[TABLE]", help=_SOURCE)]
Query = Annotated[str | None, Option(help="The SQL that reads the table from a database.")]
Config = Annotated[Path | None, Option("--config", metavar="FILE", help="A YAML settings file.")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Any setting, such as graph.k=24. Repeatable."),
]
ModelName = Annotated[
    str, Argument(metavar="NAME_OR_PATH", help="A registered model, or a saved model's folder.")
]
RegisteredName = Annotated[str, Argument(metavar="NAME", help="A registered model.")]
ModelVersion = Annotated[
    int | None, Option("--version", help="A version to use in place of the champion.")
]
Target = Annotated[str | None, Option(metavar="COLUMN", help="The column to predict.")]
Name = Annotated[
    str | None, Option(help="The registered model. By default, named after table and target.")
]
Model = Annotated[str | None, Option(help="auto (a blend), gcn, table2graph, ridge or trees.")]
Preset = Annotated[str | None, Option(help="fast, default, best or paper.")]
Task = Annotated[str | None, Option(help="classification or regression. Inferred by default.")]
Objective = Annotated[
    str | None,
    Option(help="For a number: squared, absolute, poisson or tweedie. Chosen by default."),
]
Metric = Annotated[
    str | None,
    Option(metavar="NAME", help="What models are judged by, such as roc_auc, f1 or mae."),
]
Exposure = Annotated[
    str | None, Option(metavar="COLUMN", help="What a count is proportional to, such as years.")
]
Key = Annotated[str | None, Option(metavar="COLUMN", help="Names each row, for good.")]
Group = Annotated[str | None, Option(metavar="COLUMN", help="Rows that are held out together.")]
Time = Annotated[
    str | None, Option(metavar="COLUMN", help="Orders the rows; the newest judge the model.")
]
AcceptChanges = Annotated[
    bool, Option("--accept-changes", help="The table's changes are intended.")
]
TimeLimit = Annotated[float | None, Option(metavar="SECONDS", help="A limit on training time.")]


def settings_from(config: Path | None, assignments: list[str] | None, **options: Any) -> Settings:
    """The file, then `--set`, then the plain options that were given."""
    from tabgraph.config import make_settings

    return make_settings(given_settings(config, assignments, **options))


def reading_settings(config: Path | None, assignments: list[str] | None, *also: str) -> Settings:
    """The settings of a command that uses a trained model. `--set` cannot change that model."""
    settings = settings_from(config, assignments)
    for name in (assignment.partition("=")[0] for assignment in assignments or []):
        if not f"{name}.".startswith(tuple(f"{part}." for part in ("read", *_PLACES, *also))):
            raise InputError(f"Setting {name!r} takes effect in training: give it to `train`.")
    return settings


def given_settings(
    config: Path | None, assignments: list[str] | None, **options: Any
) -> dict[str, Any]:
    from tabgraph.config import merged
    from tabgraph.config.file import read_settings_file

    layers = [read_settings_file(config) if config else {}, *map(_assigned, assignments or [])]
    return merged(*layers, _given(options))


def _assigned(assignment: str) -> dict[str, Any]:
    import yaml

    name, equals, text = assignment.partition("=")
    if not equals:
        raise InputError(f"--set takes NAME=VALUE, not {assignment!r}.")
    try:
        # Anything else stays text, for the setting's own type to read: "no" may be a column.
        value: Any = yaml.safe_load(text) if text == "null" or text[:1] in ("[", "{") else text
    except yaml.YAMLError:
        raise InputError(f"The value of --set {name} is not a valid list or mapping.") from None
    for part in reversed(name.split(".", 2)):
        value = {part: value}
    return dict(value)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    nested = {name: _given(v) if isinstance(v, dict) else v for name, v in options.items()}
    return {name: value for name, value in nested.items() if value not in (None, {})}
