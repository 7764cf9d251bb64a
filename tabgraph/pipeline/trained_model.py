"""A trained classifier or regressor, and how it compares with a champion."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from tabgraph.data.dataset import Dataset
from tabgraph.data.digest import digest_text
from tabgraph.data.metrics import chosen_classes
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
RECORDED_CLASSES = 32  # With more, a record keeps the losses alone.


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
    def chosen_score(self) -> tuple[str, float] | None:
        held_out = self.held_out
        if not (held_out.metric and len(held_out.rows)) or np.isnan(score := held_out.score()):
            return None
        return held_out.measure, score

    @property
    def about_fitting(self) -> str:
        """A sentence that names the objective and the metric."""
        task, exposure = self.model.task, self.model.settings.data.exposure
        per = f", with the exposure {exposure!r}" if exposure else ""
        return (
            f"It was fitted by the objective {task.objective!r}{per}, and is judged by "
            f"{self.held_out.measure}."
        )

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
        rows = f"The scores are from {self.scored_rows}. In brackets is each member's weight."
        lines = (
            rows,
            self.about_fitting,
            self.held_out.about_threshold,
            self.held_out.about_intervals,
        )
        return Scores("Held-out rows", "\n".join(filter(None, lines)), metrics)

    @cached_property
    def against_baseline(self) -> Comparison:
        return self.held_out.against_constant()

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
        if dropped or not len(self.held_out.rows):
            return None
        needed = "loss" if self._shares_loss(other) else "predictions"
        if (
            champion.record is None
            or needed not in champion.record
            or self.held_out.split == "test"
        ):
            choices = [self._asked(other, table)]
        else:
            choices = [recalled := self._recalled(champion.record)]
            if other.encoder.timeline and len(recalled):
                # The shared rows are the oldest of the span, and it may have gained on the rest.
                both = pl.concat([recalled, self._asked(other, table)], how="diagonal")
                choices.append(both.unique("index", keep="first", maintain_order=True))
        compared = [found for own in choices if (found := self._compared(other, own)).rows]
        return max(compared, key=lambda c: c.gain / (c.their_shortfall or 1), default=None)

    @cached_property
    def record(self) -> pl.DataFrame:
        rows, task = self.held_out.rows, self.model.task
        labels = task.decode(rows.target)
        if task.classes:
            labels = pl.Series(digest_text(canonical_text(labels)) >> np.uint64(16))
        record = pl.DataFrame(
            {
                "digest": rows.digest,
                "time": np.nan_to_num(rows.time),
                "label": labels.cast(pl.Float64),
                "loss": self.held_out.losses(),
                "constant_loss": self.held_out.losses("constant"),
            }
        )
        if task.classes > RECORDED_CLASSES:
            return record
        return record.with_columns(predictions=pl.Series(self.held_out.predicted().values))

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

    def _shares_loss(self, champion: Model) -> bool:
        """Whether the champion's own losses are what the two are compared by."""
        ours, theirs = (
            (model.task.objective, model.settings.data.tweedie_power)
            for model in (self.model, champion)
        )
        return ours == theirs and not self.chosen_score

    def _compared(self, champion: Model, theirs: pl.DataFrame) -> Comparison:
        """Compare on the held-out rows at "index", by the champion's "loss" and "predictions"."""
        held_out, task, index = self.held_out, self.model.task, theirs["index"].to_numpy()
        losses = np.full(len(held_out.rows), np.nan)
        if self._shares_loss(champion) or not len(index):
            losses[index] = theirs["loss"]
            return held_out.compare(losses)
        values, ours = theirs["predictions"].to_numpy(), held_out.predicted()[index]
        chosen = values[:, 0]
        if task.classes:
            # Its classes in our order. One that we lack counts as one more, which no row has.
            places = task.target.encode(pl.Series(champion.task.target.labels))
            places = np.nan_to_num(places, nan=task.classes).astype(int)
            chosen = places[chosen_classes(values, champion.threshold)]
            values = values @ (places[:, None] == np.arange(task.classes))
        if held_out.metric and self.chosen_score:
            rival = replace(ours, values=values, chosen=chosen)
            return Comparison.by(held_out.metric, ours, rival, held_out.rows.units[index])
        losses[index] = task.row_losses(task.outputs_of(values), held_out.rows.target[index])
        return held_out.compare(losses)

    def _recalled(self, record: pl.DataFrame) -> pl.DataFrame:
        """The champion's record of the rows that it held out too, with their "index" in ours."""
        ours = self.record["digest", "time", "label"].with_row_index().sort("label")
        tolerance = 1e-4 * ours["label"].to_numpy().std() * (not self.model.task.classes)
        paired = ours.join_asof(
            record.sort("label"),
            on="label",
            by=["digest", "time"],
            strategy="nearest",
            tolerance=float(tolerance),
            check_sortedness=False,
        )
        return paired.drop_nulls("loss").sort("index")

    def _asked(self, champion: Model, table: Table) -> pl.DataFrame:
        """The same for the labelled rows that it surely has not learned from, predicted now."""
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
        kept = np.intersect1d(np.flatnonzero(fair), rows.labelled)
        outputs = champion.outputs(rows[kept])
        return pl.DataFrame(
            {
                "index": order[kept].astype(np.uint32),
                "loss": champion.task.row_losses(outputs, rows.target[kept]),
                "predictions": champion.task.predictions(outputs),
            }
        )
