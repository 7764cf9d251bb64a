"""A sample of scores that waits for its labels. It holds no feature, and keys only as digests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from tabgraph.config.section import Section
from tabgraph.data.digest import digest_rows, digest_text
from tabgraph.data.removed import Removed, rows_not_removed
from tabgraph.data.schema import canonical_text
from tabgraph.data.task import TASKS, Task
from tabgraph.model.learned import learned_from
from tabgraph.model.model import Model
from tabgraph.pipeline.snapshot import Snapshot


class _Description(Section):
    task: dict[str, object]
    key: tuple[str, ...]
    time: str | None


@dataclass(frozen=True)
class KeptScores:
    """Enough to take the loss of scores after their version has been deleted.

    `frame` has the digest of `key` ("match"), that of the model's own key ("digest", 0 if it is
    unknown), "time", the task's "outputs", and any "lower" and "upper".
    """

    task: Task
    key: tuple[str, ...]
    time: str | None
    frame: pl.DataFrame

    @classmethod
    def of(
        cls, model: Model, frame: pl.DataFrame, scores: pl.DataFrame, key: Sequence[str]
    ) -> Self | None:
        """The scores of the rows whose labels the model has not learned. None with no key."""
        data, task = model.settings.data, model.task
        key = tuple(name for name in key or filter(None, [data.key]) if name != data.time)
        if not key or not set(key) <= set(frame.columns):
            return None
        named = [name for name in (*key, data.key, data.time) if name in frame.columns]
        whole = np.all([canonical_text(frame[name]).is_not_null() for name in named], axis=0)
        frame, scores = frame.filter(whole), scores.filter(whole)
        rows = model.encoder.encode(
            frame.drop(pl.selectors.by_name(task.target.name, require_all=False))
        )
        kept = pl.DataFrame(
            {
                "match": _digests(frame, key),
                "digest": rows.digest * np.uint64(data.key in frame.columns),
                "time": pl.Series(rows.time).fill_nan(None),
                "outputs": _outputs(task, scores),
            }
        )
        if {"lower", "upper"} <= set(scores.columns) - set(model.schema.carried):
            kept = kept.hstack(scores.select("lower", "upper"))
        return cls(task, key, data.time, kept.filter(~learned_from(model, rows)))

    def without(self, removed: Removed) -> Self:
        """Less the rows of these keys, and those whose key is unknown, which may be any of them."""
        known = self.frame.filter(pl.col("digest") != 0) if removed else self.frame
        return replace(self, frame=rows_not_removed(known, removed))

    def labels(self, table: Snapshot) -> pl.DataFrame | None:
        """The table's "match", "label_time" and "label". None if it lacks one of the columns."""
        names = [*self.key, self.task.target.name, *filter(None, [self.time])]
        if not set(names) <= set(table.rows.collect_schema()):
            return None
        frame = table.rows.select(pl.selectors.by_name(*dict.fromkeys(names))).collect()
        timed = any(c.role == "time" and c.name == self.time for c in table.schema.columns)
        times = table.schema.times(frame) if timed else np.zeros(len(frame))
        found = {"match": _digests(frame, self.key), "label_time": times}
        labels = pl.DataFrame(found | {"label": frame[self.task.target.name]})
        # A row that is told two things is told nothing.
        labels = labels.unique().filter(pl.len().over("match", "label_time") == 1)
        return labels.with_columns(recurs=pl.col("match").is_duplicated().any())

    def losses(self, labels: pl.DataFrame) -> pl.DataFrame:
        """The "match", "label_time", "loss" and "covered" of the rows that now have a label."""
        time, label_time = pl.col("time"), pl.col("label_time")
        if labels["recurs"].any():
            pairs = self.frame.with_columns(label_time=time).join(labels, ["match", "label_time"])
        else:  # A row may have been dated again since, but an older row is another one.
            pairs = self.frame.join(labels, "match").filter((label_time >= time).fill_null(True))
        targets = self.task.encode(pairs["label"])[0]
        pairs, targets = pairs.filter(~np.isnan(targets)), targets[~np.isnan(targets)]
        outputs = pairs["outputs"].to_numpy().reshape(len(pairs), self.task.outputs)
        covered = pl.lit(None, pl.Boolean)
        if "lower" in pairs.columns:
            covered = pl.lit(self.task.decode(targets)).is_between("lower", "upper")
        loss = pl.Series(self.task.row_losses(outputs, targets))
        return pairs.with_columns(loss=loss, covered=covered)[
            "match", "label_time", "loss", "covered"
        ]

    def save(self, file: Path) -> None:
        about = _Description(task=self.task.model_dump(mode="json"), key=self.key, time=self.time)
        self.frame.write_parquet(file, metadata={"tabgraph": about.model_dump_json()})

    @classmethod
    def load(cls, file: Path) -> Self:
        content = file.read_bytes()
        about = _Description.model_validate_json(pl.read_parquet_metadata(content)["tabgraph"])
        task = TASKS[str(about.task["objective"])].model_validate(about.task)
        return cls(task, about.key, about.time, pl.read_parquet(content))


def _digests(frame: pl.DataFrame, key: Sequence[str]) -> np.ndarray:
    words = np.column_stack([digest_text(canonical_text(frame[name])) for name in key])
    return digest_rows(words, np.arange(len(key), dtype=np.uint64))


def _outputs(task: Task, scores: pl.DataFrame) -> np.ndarray:
    """The task's (rows, outputs), from the columns that were written."""
    names = [f"probability_{label}" for label in task.target.labels] or ["prediction"]
    return task.outputs_of(np.column_stack([scores[name] for name in names]))
