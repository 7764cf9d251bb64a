"""One validated, frozen tree of settings, filled alike by the CLI, YAML, flows and estimators."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from tabgraph.config.data import DataSettings
from tabgraph.config.models import (
    GcnSettings,
    GraphSettings,
    Table2GraphSettings,
    TreeSettings,
    Variants,
    variant_of,
)
from tabgraph.config.presets import PRESETS, Preset
from tabgraph.config.read import ReadSettings
from tabgraph.config.recommender import RecommenderSettings
from tabgraph.config.run import RunSettings
from tabgraph.errors import InputError


class Settings(RunSettings):
    model: str | Annotated[tuple[str, ...], Field(min_length=1)] = "auto"
    objective: str | None = None
    metric: str | None = None
    preset: Preset = "default"
    seed: int = Field(0, ge=0, lt=2**32)
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    time_limit: float | None = Field(None, gt=0)
    threshold: float | None = Field(None, gt=0, lt=1)
    threshold_metric: Literal["f1", "balanced_accuracy", "accuracy"] | None = None
    read: ReadSettings = ReadSettings()
    data: DataSettings = DataSettings()
    graph: GraphSettings = GraphSettings()
    gcn: GcnSettings = GcnSettings()
    table2graph: Table2GraphSettings = Table2GraphSettings()
    trees: TreeSettings = TreeSettings()
    variants: Variants = Variants()
    recommender: RecommenderSettings = RecommenderSettings()

    @model_validator(mode="after")
    def _check_variants(self) -> Self:
        for kind, changes in self.variants:
            for number in range(2, 2 + len(changes)):
                if self.of_member(f"{kind}_{number}").gcn.architecture != self.gcn.architecture:
                    raise ValueError("The GCNs share one graph, and so one architecture")
        return self

    def of_member(self, name: str) -> Self:
        """The settings with a variant's changes made, and a seed of its own."""
        kind, number = variant_of(name)
        if number == 1:
            return self
        own, changes = getattr(self, kind), getattr(self.variants, kind)[number - 2]
        own, seed = own.model_validate(own.model_dump() | changes), (self.seed + number) % 2**32
        return self.model_copy(update={kind: own, "seed": seed})

    def of_fold(self, number: int) -> Self:
        """With a seed of its own, so that a bag's parts differ by more than their rows."""
        return self.model_copy(update={"seed": (self.seed + 1_000 * (number - 1)) % 2**32})

    @property
    def named_members(self) -> list[str]:
        """The members that `model` names."""
        names = [self.model] if isinstance(self.model, str) else self.model
        return [name for name in names if name != "auto"]

    @property
    def loss_tolerance(self) -> float:
        """The setting, or else more with a time column: seeds alone differ widely on later rows."""
        default = 0.1 if self.data.time else 0.02
        return default if self.checks.loss_tolerance is None else self.checks.loss_tolerance

    def without_secrets(self) -> Self:
        """The settings as they may be sent to a worker."""
        return self.model_copy(update={"webhook": None, "source": None, "scoring": None})

    def only(self, *names: str) -> dict[str, Any]:
        """These top-level settings, as JSON."""
        return self.model_dump(mode="json", include=set(names))


def make_settings(*layers: Mapping[str, Any]) -> Settings:
    """Lay nested mappings over their preset, later ones winning, and validate the result."""
    given = merged(*layers)
    try:
        return Settings.model_validate(merged(PRESETS.get(str(given.get("preset")), {}), given))
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"])) or "variants"
        if first["type"] == "extra_forbidden":
            raise InputError(f"Unknown setting {name!r}.") from None
        raise InputError(f"Setting {name!r}: {first['msg']}.") from None


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            nested = isinstance(value, Mapping) and isinstance(result.get(name), Mapping)
            result[name] = merged(result[name], value) if nested else value
    return result
