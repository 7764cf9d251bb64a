"""Where a run gets its table, where it runs and how it is published."""

import re
from pathlib import Path, PurePosixPath
from typing import Annotated

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    SecretStr,
)

from tabgraph.config.data import Duration
from tabgraph.config.section import Section
from tabgraph.redaction import hidden, note_webhook, noted, redacted

NAME_PATTERN = r"\w([\w .-]{0,98}\w)?"


def _webhook(url: SecretStr) -> SecretStr:
    note_webhook(url.get_secret_value())
    return url


def _model_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise ValueError("a name is up to 100 letters and digits, with . - _ or spaces inside")
    return name


# Every dump hides the password, so none reaches MLflow, Prefect or a saved model.
Address = Annotated[str, AfterValidator(noted), PlainSerializer(redacted)]
Query = Annotated[str, PlainSerializer(hidden)]


class Schedule(Section):
    cron: str
    timezone: str = "UTC"


Names = Annotated[tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class OutputSettings(Section):
    """Where scores go: a path, an s3 URL, or a database's URL with a `table`."""

    out: Annotated[Address, BeforeValidator(str)] = Field(repr=False)
    table: str | None = None
    key: Names = ()  # the columns that name a row
    columns: Names = ()  # others to copy from the source
    append: bool = False
    overwrite: bool = False  # whether a table that tabgraph did not make may be written
    escape_ids: bool = False


class ScoringSettings(OutputSettings):
    """A table for the champion to score."""

    source: Address = Field(repr=False)
    query: Query | None = None
    schedule: Schedule | None = None
    accept_changes: bool = False
    interval: float | None = Field(None, gt=0, lt=1)  # the coverage of `lower` and `upper`
    keep_batches: int = Field(100, ge=0)  # whose samples wait for labels


class CheckSettings(Section):
    """How far a table may differ from the champion's, and a challenger's loss from its loss."""

    min_row_share: float = Field(0.5, ge=0, le=1)
    max_missing_jump: float = Field(0.2, gt=0, le=1)
    max_drift: float | None = Field(None, gt=0)
    loss_tolerance: float | None = Field(None, ge=0)
    max_decay: float = Field(0.2, ge=0)  # of the real loss over the expected, before an alert
    stale_nights: int = Field(3, ge=1)


class RunSettings(Section):
    """The top-level settings that only flows use. None of them changes what a stage computes."""

    name: Annotated[str, AfterValidator(_model_name)] | None = None
    source: Address | None = Field(None, repr=False)
    query: Query | None = None
    window: Duration | None = None
    schedule: Schedule | None = None
    scoring: ScoringSettings | None = None
    checks: CheckSettings = CheckSettings()
    webhook: Annotated[SecretStr, AfterValidator(_webhook)] | None = None
    notify_promotions: bool = False
    keep_versions: int | None = Field(None, ge=2)
    wait_limit: float = Field(6 * 3_600, gt=0)  # seconds, for another run of the model
    run_limit: float = Field(24 * 3_600, gt=0)
    scheduler: Address | None = Field(None, repr=False)
    workspace: Path | None = None


def default_name(source: str, target: str) -> str:
    """Name a model after its table (a database, for a query) and its target."""
    parts = PurePosixPath(redacted(source).removesuffix("?***")).parts
    table = next((part for part in reversed(parts) if not re.search(r"[*?@]", part)), "")
    words = re.findall(r"\w+", f"{table.split('.')[0]} {target}")
    return "-".join(words)[:100].strip("-") or "model"
