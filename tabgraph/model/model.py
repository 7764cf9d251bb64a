"""A trained model of a table: raw rows in, predictions out."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from tabgraph.config import Settings
from tabgraph.data.digest import digest_text
from tabgraph.data.encode import Encoder
from tabgraph.data.identity import identities
from tabgraph.data.rows import Rows, spans
from tabgraph.data.schema import canonical_text
from tabgraph.errors import InputError
from tabgraph.files import load_array, load_arrays, save_arrays
from tabgraph.graph.rowgraph import Links, RowGraph
from tabgraph.members.gcn.vote import VoteGcn
from tabgraph.members.neural.network import Batch, Network
from tabgraph.members.registry import load_network, save_network
from tabgraph.model.blend import chosen_classes, combine
from tabgraph.model.columns import ColumnLinks
from tabgraph.model.folder import loading, saving
from tabgraph.runtime.threads import Mapper, on_threads

KIND = "tabular"
ROWS_AT_A_TIME = 131_072
SAVED_SETTINGS = {"model", "preset", "seed", "data", "read", "graph", "gcn", "table2graph"}


@dataclass(frozen=True)
class Model:
    settings: Settings
    encoder: Encoder
    networks: dict[str, Network]
    blend: dict[str, np.ndarray]  # the weights of each network's heads
    seen: np.ndarray  # the identities of the rows that it learned from or holds
    graph: RowGraph | None = None
    columns: ColumnLinks | None = None
    threshold: float | None = None

    @property
    def column_names(self) -> list[str]:
        return [column.name for column in self.encoder.schema.columns]

    def predict(self, frame: pl.DataFrame, unfamiliarity: bool = False) -> pl.DataFrame:
        """`prediction`, a probability for each label, and the frame's id columns."""
        rows = self.encoder.encode_features(frame)
        outputs, target = self.outputs(rows), self.encoder.target
        if self.encoder.classes:
            columns = {"prediction": target.decode(chosen_classes(outputs, self.threshold))}
            for label, probabilities in zip(target.labels, outputs.T, strict=True):
                columns[f"probability_{label}"] = pl.Series(probabilities)
        else:
            columns = {"prediction": pl.Series(outputs[:, 0])}
        if unfamiliarity:
            columns["unfamiliarity"] = pl.Series(self.unfamiliarity(rows))
        for name in self.encoder.schema.carried:
            if name in frame.columns:
                columns[f"input_{name}" if name in columns else name] = frame.get_column(name)
        return pl.DataFrame(columns)

    def outputs(self, rows: Rows) -> np.ndarray:
        """(rows, classes) probabilities, or (rows, 1) values in the target's units."""
        batches = (
            Batch.of_new(rows[span], self.graph) for span in spans(len(rows), ROWS_AT_A_TIME)
        )
        return np.concatenate([self.batch_outputs(batch) for batch in batches])

    def batch_outputs(self, batch: Batch) -> np.ndarray:
        used = {
            name: weights for name, weights in self.blend.items() if weights.any()
        } or self.blend
        return self.blended({name: self.networks[name].heads(batch) for name in used}, used)

    def blended(self, heads: dict[str, np.ndarray], blend: dict[str, np.ndarray]) -> np.ndarray:
        outputs = combine(np.hstack([heads[name] for name in blend]), np.hstack([*blend.values()]))
        return outputs if self.encoder.classes else self.encoder.decode_values(outputs)

    def unfamiliarity(self, rows: Rows) -> np.ndarray:
        """Each row's mean distance to its nearest rows, where a stored row's is 1 on average."""
        graph = self._row_graph("Measuring unfamiliarity")
        members = graph.members
        typical = _mean_distance(graph.stored_links(members[:: 1 + len(members) // 2_000])).mean()
        return _mean_distance(graph.links(rows)) / (typical or 1)

    def has_seen(self, frame: pl.DataFrame) -> np.ndarray:
        """Which rows of a whole table the model learned from, or holds as neighbours."""
        return np.isin(identities(self.encoder.encode(frame).digest, self.settings.data), self.seen)

    def with_rows(self, frame: pl.DataFrame, mapper: Mapper = on_threads) -> Self:
        """Add labelled rows as neighbours, with no training. They replace rows of the same key."""
        graph, name = self._row_graph("Adding rows"), self.encoder.target.name
        for needed in filter(None, (name, self.settings.data.key, self.settings.data.time)):
            if needed not in frame.columns:
                raise InputError(f"Rows to add need the column {needed!r}.")
        rows = self.encoder.encode(frame)
        labels = frame.get_column(name).filter(np.isnan(rows.target)).drop_nulls()
        unknown = [label for label in labels.unique() if label == label and str(label).strip()]
        if self.encoder.classes and unknown:
            raise InputError(f"The model has no class {unknown[0]!r}. A new class needs a retrain.")
        rows, kept = rows[rows.labelled], graph.rows
        if self.settings.data.key:
            kept = kept[~np.isin(kept.digest, rows.digest)]
        else:
            rows = rows[~np.isin(_labelled_identities(rows), _labelled_identities(kept))]
        seen = np.append(self.seen, identities(rows.digest, self.settings.data))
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

    def holding(
        self, parts: list[Rows], mapper: Mapper = on_threads, folder: Path | None = None
    ) -> Self:
        """The same networks, metric and kernel over other stored rows."""
        graph = self._row_graph("Changing rows")
        if not any(len(part.labelled) for part in parts):
            raise InputError("That would leave the model with no labelled row.")
        kernel = {"gamma": graph.kernel.gamma, "epsilon": graph.kernel.epsilon}
        settings = self.settings.model_copy(
            update={"graph": self.settings.graph.model_copy(update=kernel)}
        )
        # A network file system keeps a file for as long as it is mapped.
        with tempfile.TemporaryDirectory(
            prefix="tabgraph-", dir=folder, ignore_cleanup_errors=True
        ) as scratch:
            rows = Rows.join(parts, Path(scratch, "rows"))
            graph = RowGraph.build(rows, graph.metric, settings, Path(scratch), mapper)
        networks = self.networks
        if isinstance(gcn := networks["gcn"], VoteGcn) and gcn.ridge:
            networks = networks | {"gcn": gcn.with_ridge_of(rows)}
        return replace(self, graph=graph, networks=networks)

    def save(self, folder: Path | str) -> None:
        described = {
            "settings": self.settings.model_dump(mode="json", include=SAVED_SETTINGS),
            "blend": {name: weights.tolist() for name, weights in self.blend.items()},
            "threshold": self.threshold,
        }
        with saving(Path(folder), KIND, described) as draft:
            self.encoder.save(draft / "encoder")
            np.save(draft / "seen.npy", self.seen)
            for name, network in self.networks.items():
                save_network(network, name, draft / "networks")
            if self.graph:
                self.graph.rows.save(draft / "rows")
                self.graph.save(draft / "graph")
            if self.columns:
                save_arrays(draft / "columns", vars(self.columns))

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        folder = Path(folder)
        with loading(folder, KIND) as saved:
            graph, columns = folder / "graph", folder / "columns"
            return cls(
                Settings.model_validate(saved["settings"]),
                Encoder.load(folder / "encoder"),
                {name: load_network(name, folder / "networks") for name in saved["blend"]},
                {name: np.array(weights) for name, weights in saved["blend"].items()},
                load_array(folder / "seen.npy"),
                RowGraph.load(graph, Rows.load(folder / "rows")) if graph.exists() else None,
                ColumnLinks(**load_arrays(columns)) if columns.exists() else None,
                saved["threshold"],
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


def _labelled_identities(rows: Rows) -> np.ndarray:
    return rows.digest + rows.target.view(np.uint32)


def _mean_distance(links: Links) -> np.ndarray:
    found = np.isfinite(links.distances)
    return np.where(found, links.distances, 0).sum(1, dtype=float) / found.sum(1).clip(1)
