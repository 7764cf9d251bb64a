"""A trained model of a table: raw rows in, predictions out."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import polars as pl
import torch

from tabgraph.config import Settings
from tabgraph.config.run import RunSettings
from tabgraph.data.digest import digest_text
from tabgraph.data.encode import Encoder
from tabgraph.data.rows import Rows, spans
from tabgraph.data.schema import Schema, canonical_text
from tabgraph.data.task import Task
from tabgraph.errors import InputError
from tabgraph.files import load_array
from tabgraph.graph.rowgraph import Links, RowGraph
from tabgraph.graph.storage import load_graph, save_graph
from tabgraph.members.bag import Bag, load_member
from tabgraph.members.base import Batch, Member
from tabgraph.members.blend import Blend
from tabgraph.members.neural.member import NeuralMember
from tabgraph.members.registry import member_class
from tabgraph.members.table2graph.interactions import ColumnLinks
from tabgraph.members.table2graph.member import Table2Graph
from tabgraph.model.evidence import LEVEL, evidence
from tabgraph.model.folder import loading, saving
from tabgraph.model.intervals import FEWEST_ROWS, Intervals, interval_levels
from tabgraph.model.predictor import Predictor
from tabgraph.runtime.threads import Mapper, on_threads

ROWS_AT_A_TIME, CELLS_AT_A_TIME = 131_072, 4_000_000


@dataclass(frozen=True, kw_only=True)
class Model(Predictor):
    """A blend of members, with the encoder and the row graph that they share."""

    family = "tabular"
    options: ClassVar = {"explain": False, "unfamiliarity": False, "interval": 0.0}
    saved_settings: ClassVar[set[str]] = set(Settings.model_fields) - {
        *RunSettings.model_fields,
        *("device", "time_limit", "recommender"),
    }

    settings: Settings
    encoder: Encoder
    members: dict[str, Member]
    blend: Blend
    seen: np.ndarray  # the digests of the rows that it learned from or holds
    graph: RowGraph | None = None
    threshold: float | None = None
    intervals: Intervals | None = None

    @property
    def task(self) -> Task:
        return self.encoder.task

    @property
    def schema(self) -> Schema:
        return self.encoder.schema

    @property
    def inputs(self) -> tuple[list[str], list[str]]:
        required, known = self.schema.required, self.schema.inputs + self.schema.carried
        if self.encoder.timeline and (time := str(self.settings.data.time)) not in known:
            known.append(time)
        return required, [name for name in known if name not in required]

    @property
    def used_inputs(self) -> list[str]:
        """The input columns that varied in training, and so count."""
        used = {self.schema.columns[position].name for position in self.encoder.used_columns}
        return [name for name in self.schema.inputs if name in used]

    @property
    def column_links(self) -> ColumnLinks | None:
        """The graph of the columns, if Table2Graph is a member."""
        # Variants are checked on the same rows, so their evidence would not add up.
        own = _parts(self.members["table2graph"]) if "table2graph" in self.members else ()
        parts = [part for part in own if isinstance(part, Table2Graph)]
        return ColumnLinks.pooled([part.links for part in parts]) if parts else None

    def parts[M: Member](self, kind: type[M]) -> list[M]:
        """The members of this class, those inside a bag too."""
        return [
            p for member in self.members.values() for p in _parts(member) if isinstance(p, kind)
        ]

    def predict(self, frame: pl.DataFrame, *, unfamiliarity: bool = False) -> pl.DataFrame:
        """The task's columns, such as `prediction`, and the frame's id columns."""
        return self.answer(frame, unfamiliarity=unfamiliarity)

    def answer(
        self, frame: pl.DataFrame, *, unfamiliarity: bool = False, interval: float | None = None
    ) -> pl.DataFrame:
        parts = [self._answer(frame[s], unfamiliarity, interval) for s in self._spans(len(frame))]
        return parts[0] if len(parts) == 1 else pl.concat(parts)

    def _answer(
        self, frame: pl.DataFrame, unfamiliarity: bool, interval: float | None
    ) -> pl.DataFrame:
        rows = self.encoder.encode_features(frame)
        if interval is None:
            columns = self.task.columns(self.outputs(rows), self.threshold)
        else:
            outputs, bounds = self.quantiles(rows, interval_levels(interval))
            columns = self.task.columns(outputs, self.threshold)
            columns |= {"lower": pl.Series(bounds[:, 0]), "upper": pl.Series(bounds[:, 1])}
        if unfamiliarity:
            columns["unfamiliarity"] = pl.Series(self.unfamiliarity(rows))
        for name in self.schema.carried:
            if name in frame.columns:
                columns[f"input_{name}" if name in columns else name] = frame.get_column(name)
        return pl.DataFrame(columns)

    def warm_up(self) -> pl.DataFrame:
        exposure = self.settings.data.exposure
        row = {name: [1 if name == exposure else None] for name in self.schema.inputs}
        return self.predict(pl.DataFrame(row))

    def outputs(self, rows: Rows) -> np.ndarray:
        """The task's (rows, outputs) for new rows."""
        return np.concatenate([*map(self.batch_outputs, self.batches(rows))])

    def predictions(self, rows: Rows) -> np.ndarray:
        """New rows' (rows, classes) probabilities, or (rows, 1) values in the target's units."""
        predictions = np.empty((len(rows), self.task.outputs))
        for span, batch in zip(self._spans(len(rows)), self.batches(rows), strict=True):
            predictions[span] = self.batch_predictions(batch)
        return predictions

    def batches(self, rows: Rows) -> Iterator[Batch]:
        """New rows with their edges, as many at a time as suit the classes and the degree."""
        return (Batch.of_new(rows[span], self.graph) for span in self._spans(len(rows)))

    def _spans(self, rows: int) -> Iterator[slice]:
        cells = self.task.outputs + self.settings.graph.k
        return spans(rows, min(ROWS_AT_A_TIME, CELLS_AT_A_TIME // cells))

    def quantiles(self, rows: Rows, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """New rows' outputs, and their (rows, levels) quantiles in the target's units."""
        if self.task.classes:
            raise InputError("Intervals are for numbers, and this model predicts classes.")
        if not self.intervals:
            raise InputError(
                "This model has no intervals, as it is from an earlier tabgraph or held out under "
                f"{FEWEST_ROWS} rows: train it again, with --force if its table is unchanged."
            )
        parts = []
        for batch in self.batches(rows):
            heads = {
                name: np.stack([part.predict(batch) for part in _parts(self.members[name])])
                for name in self.blend.used
            }
            found = evidence(self.task, self.blend, heads, batch)
            parts.append((found[:, [LEVEL]], self.intervals.quantiles(batch.rows, found, levels)))
        outputs, quantiles = map(np.concatenate, zip(*parts, strict=True))
        return outputs, quantiles

    def batch_outputs(self, batch: Batch) -> np.ndarray:
        heads = {name: self.members[name].predict(batch) for name in self.blend.used}
        return self.blend(heads, batch.rows)

    def batch_predictions(self, batch: Batch) -> np.ndarray:
        """(rows, classes) probabilities, or (rows, 1) values in the target's units."""
        return self.task.predictions(self.batch_outputs(batch))

    def row_losses(self, rows: Rows) -> np.ndarray:
        """Each new row's loss. NaN if it has no label, or one that the model lacks."""
        losses, labelled = np.full(len(rows), np.nan), rows[rows.labelled]
        losses[rows.labelled] = self.task.row_losses(self.outputs(labelled), labelled.target)
        return losses

    def unfamiliarity(self, rows: Rows) -> np.ndarray:
        """Each row's mean distance to its nearest rows, where a stored row's is 1 on average."""
        graph = self._row_graph("Measuring unfamiliarity")
        nodes = graph.nodes
        typical = _mean_distance(graph.stored_links(nodes[:: 1 + len(nodes) // 2_000])).mean()
        return _mean_distance(graph.links(rows)) / (typical or 1)

    @torch.inference_mode()
    def embedding(self, batch: Batch) -> np.ndarray:
        """(rows, width): the first network's last layer, or else the row graph's coordinates."""
        if not (networks := self.parts(NeuralMember)):
            return self._row_graph("An embedding").metric(batch.rows)
        network = networks[0].network
        parts = (network(batch.take(part)).hidden for part in spans(len(batch.rows), network.chunk))
        return torch.cat([*parts]).cpu().numpy()

    def has_seen(self, frame: pl.DataFrame) -> np.ndarray:
        """Which rows the model learned from, or holds as neighbours."""
        return np.isin(self.encoder.encode(frame).digest, self.seen)

    def with_rows(self, frame: pl.DataFrame, mapper: Mapper = on_threads) -> Self:
        """Add labelled rows as neighbours, with no training. They replace rows of the same key."""
        graph, name = self._row_graph("Adding rows"), self.encoder.target.name
        for needed in filter(None, (name, self.settings.data.key, self.settings.data.time)):
            if needed not in frame.columns:
                raise InputError(f"Rows to add need the column {needed!r}.")
        rows = self.encoder.encode(frame)
        labels = frame.get_column(name).filter(np.isnan(rows.target)).drop_nulls()
        unknown = [label for label in labels.unique() if label == label and str(label).strip()]
        if self.task.classes and unknown:
            raise InputError(f"The model has no class {unknown[0]!r}. A new class needs a retrain.")
        rows, kept = rows[rows.labelled], graph.rows
        if self.settings.data.key:
            kept = kept[~np.isin(_timed_keys(kept), _timed_keys(rows))]
        else:
            rows = rows[~np.isin(_labelled_identities(rows), _labelled_identities(kept))]
        seen = np.append(self.seen, rows.digest)
        return replace(self.holding([kept, rows], mapper), seen=seen)

    def holds_keys(self, keys: pl.Series) -> np.ndarray:
        digests = self._key_digests(keys)
        return np.isin(digests, self.graph.rows.digest if self.graph else [])

    def without_keys(self, keys: pl.Series, mapper: Mapper = on_threads) -> Self:
        """Drop rows from the graph. What the weights learned from them stays until a retrain."""
        digests = self._key_digests(keys)
        if not self.graph:
            return self
        return self.holding([self.graph.rows[~np.isin(self.graph.rows.digest, digests)]], mapper)

    def holding(self, parts: list[Rows], mapper: Mapper = on_threads) -> Self:
        """The same members, metric and kernel over other stored rows."""
        graph = self._row_graph("Changing rows")
        if not any(len(part.labelled) for part in parts):
            raise InputError("That would leave the model with no labelled row.")
        # A network file system keeps a file for as long as it is mapped.
        with tempfile.TemporaryDirectory(prefix="tabgraph-", ignore_cleanup_errors=True) as scratch:
            rows = Rows.join(parts, Path(scratch, "rows"))
            on_cpu = self.settings.model_copy(update={"device": "cpu"})  # as its predictions are
            graph = graph.over(rows, on_cpu, Path(scratch), mapper)
        members = {name: member.with_rows(rows) for name, member in self.members.items()}
        return replace(self, graph=graph, members=members)

    def save(self, folder: Path | str) -> None:
        described = {
            "settings": self.settings.only(*self.saved_settings),
            "blend": {name: weights.tolist() for name, weights in self.blend.weights.items()},
            "threshold": self.threshold,
        }
        with saving(Path(folder), self.family, described) as draft:
            self.encoder.save(draft / "encoder")
            np.save(draft / "seen.npy", self.seen)
            for name, member in self.members.items():
                (draft / "members" / name).mkdir(parents=True)
                member.save(draft / "members" / name)
            if self.intervals:
                self.intervals.save(draft / "intervals")
            if self.graph:
                save_graph(self.graph, draft)

    @classmethod
    def load(cls, folder: Path | str, graph: RowGraph | None = None) -> Self:
        """A caller who still has the `graph` that was saved need not wait for its unpacking."""
        with loading(Path(folder), cls.family) as (folder, saved):
            encoder = Encoder.load(folder / "encoder")
            return cls(
                settings=Settings.model_validate(saved["settings"]),
                encoder=encoder,
                members={
                    name: load_member(member_class(name), folder / "members" / name, encoder.task)
                    for name in saved["blend"]
                },
                blend=Blend({name: np.array(own) for name, own in saved["blend"].items()}),
                seen=load_array(folder / "seen.npy"),
                graph=graph or load_graph(folder),
                threshold=saved["threshold"],
                intervals=Intervals.load(folder / "intervals", encoder.task),
            )

    def _row_graph(self, purpose: str) -> RowGraph:
        if not self.graph:
            raise InputError(f"{purpose} needs a row graph. Train with model 'auto' or 'gcn'.")
        return self.graph

    def _key_digests(self, keys: pl.Series) -> np.ndarray:
        if not self.settings.data.key:
            raise InputError(
                "This model was trained with no key column, so it knows no row by key."
            )
        return digest_text(canonical_text(keys))


def _parts(member: Member) -> tuple[Member, ...]:
    return member.parts if isinstance(member, Bag) else (member,)


def _timed_keys(rows: Rows) -> np.ndarray:
    """A key may recur at several times, and those are different rows."""
    return rows.digest + np.nan_to_num(rows.time).view(np.uint64)


def _labelled_identities(rows: Rows) -> np.ndarray:
    return rows.digest + rows.target.view(np.uint32)


def _mean_distance(links: Links) -> np.ndarray:
    found = np.isfinite(links.distances)
    return np.where(found, links.distances, 0).sum(1, dtype=float) / found.sum(1).clip(1)
