"""A trained classifier or regressor, and how it compares with a champion."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from tabgraph.data.dataset import Dataset
from tabgraph.data.digest import digest_text
from tabgraph.data.names import listed
from tabgraph.data.schema import canonical_text
from tabgraph.errors import InputError
from tabgraph.io.selecting import rows_at
from tabgraph.model.comparison import Comparison
from tabgraph.model.held_out import HeldOut
from tabgraph.model.model import Model
from tabgraph.model.predictor import Predictor
from tabgraph.pipeline.steps import Table
from tabgraph.pipeline.trained import Champion, Scores, Trained

RECOGNISED = 0.98


@dataclass(frozen=True)
class TrainedModel(Trained):
    baseline = "a constant guess"

    model: Model
    data: Dataset
    held_out: HeldOut  # the test rows if there are any, else the validation rows

    @property
    def measure(self) -> str:
        return self.model.task.loss_name

    @property
    def scored_rows(self) -> str:
        """Which rows the scores are from, and what the scored model knew of them."""
        rows, encoder = self.held_out.rows, self.model.encoder
        kind = "test" if self.held_out.split == "test" else "validation"
        when = f" of {encoder.time_span(rows.time)}" if encoder.timeline and len(rows) else ""
        counted = f"{len(rows):,} {kind} row{'s' * (len(rows) != 1)}{when}"
        if kind == "test":
            return f"{counted}, which the model never saw"
        if self.data.fold_count > 1:
            return f"{counted}, each predicted by the members that held its fold out"
        return f"{counted}, predicted before the model went on to learn from them"

    @property
    def scores(self) -> Scores:
        titles = {"blend": "blend (published)", "constant": "constant guess"}
        titles |= {name: f"{name} ({share:.0%})" for name, share in self.model.blend.shares.items()}
        metrics = {titles[name]: own for name, own in self.held_out.all_metrics().items()}
        return Scores(
            "Held-out rows",
            f"The scores are from {self.scored_rows}. In brackets is each member's weight.",
            metrics,
        )

    @cached_property
    def against_baseline(self) -> Comparison:
        held_out, task = self.held_out, self.model.task
        means, truth = task.means(held_out.outputs["blend"]), task.vectors(held_out.rows.target)
        compared = held_out.compare(held_out.losses("constant"))
        return compared.with_ranking(means, truth, task.classes)

    def against(self, champion: Champion, table: Table) -> Comparison | None:
        other, new = champion.model, self.model.task.target
        if not isinstance(other, Model):
            raise InputError(f"That is a {other.family} model.")
        if (new.name, new.task) != ((old := other.task.target).name, old.task):
            raise InputError(
                f"That does {old.task} of {old.name!r}, this {new.task} of {new.name!r}."
            )
        # A champion that reads a column which is now ignored may owe its score to a leak.
        dropped = set(other.used_inputs) - set(self.model.schema.inputs)
        if (
            dropped
            or other.task.objective != self.model.task.objective
            or not len(self.held_out.rows)
        ):
            return None
        if champion.record is None or self.held_out.split == "test":
            choices = [self._asked(other, table)]
        else:
            choices = [recalled := self._recalled(champion.record)]
            if other.encoder.timeline and not np.isnan(recalled).all():
                # The shared rows are the oldest of the span, and it may have gained on the rest.
                choices.append(np.where(np.isnan(recalled), self._asked(other, table), recalled))
        compared = [found for found in map(self.held_out.compare, choices) if found.rows]
        return min(compared, key=lambda found: found.ours / (found.theirs or 1), default=None)

    @cached_property
    def record(self) -> pl.DataFrame:
        rows, task = self.held_out.rows, self.model.task
        labels = task.decode(rows.target)
        if task.classes:
            labels = pl.Series(digest_text(canonical_text(labels)) >> np.uint64(16))
        return pl.DataFrame(
            {
                "digest": rows.digest,
                "time": np.nan_to_num(rows.time),
                "label": labels.cast(pl.Float64),
                "loss": self.held_out.losses(),
                "constant_loss": self.held_out.losses("constant"),
            }
        )

    def news(self, champion: Predictor) -> list[str]:
        if not isinstance(champion, Model):
            return []
        news, labels = [], self.model.task.target.labels
        if labels and champion.task.classes:
            counts = np.bincount(self.data.rows.target[self.data.rows.labelled].astype(int))
            unknown = np.isnan(champion.task.target.encode(pl.Series(labels)))
            news += [
                f"The class {labels[index]!r} is new, with {count:,} row{'s' * (count != 1)}."
                for index, count in enumerate(counts.tolist())
                if unknown[index]
            ][:5]
        gained = set(self.model.used_inputs) - {*champion.used_inputs, *self.model.schema.required}
        if gained:
            news.append(
                f"It also learned from {listed(sorted(gained))}: callers may leave that out, "
                "but the scores are with it."
            )
        return news

    def _recalled(self, record: pl.DataFrame) -> np.ndarray:
        """The champion's losses from when it held these same rows out. NaN for other rows."""
        ours = self.record.with_row_index().sort("label")
        tolerance = 1e-4 * ours["label"].to_numpy().std() * (not self.model.task.classes)
        paired = ours.join_asof(
            record.sort("label"),
            on="label",
            by=["digest", "time"],
            strategy="nearest",
            tolerance=float(tolerance),
            check_sortedness=False,
        )
        return paired.sort("index")["loss_right"].to_numpy()

    def _asked(self, champion: Model, table: Table) -> np.ndarray:
        """The champion's losses on the rows that it surely has not learned from. NaN for others."""
        order = np.argsort(self.held_out.rows.position)
        rows = champion.encoder.encode(rows_at(table.rows, self.held_out.rows.position[order]))
        fair = ~np.isin(rows.digest, champion.seen)
        # With no key, an edited row looks like a new one, unless all that it knew are still here.
        has_key = (
            champion.settings.data.key
            and champion.settings.data.key == self.model.settings.data.key
        )
        if not (has_key or np.isin(champion.seen, self.data.rows.digest).mean() > RECOGNISED):
            fair[:] = False
        if timeline := champion.encoder.timeline:
            fair |= rows.time > timeline.newest
        losses = np.full(len(rows), np.nan)
        losses[order[fair]] = champion.row_losses(rows[fair])
        return losses
