"""The first step: give each row a fold, fit the encoder, and write the table as arrays."""

from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
import polars as pl

from tabgraph.config import Settings
from tabgraph.data.dataset import Dataset
from tabgraph.data.encode import Encoder
from tabgraph.data.folds import TEST, TRAIN, assign_folds
from tabgraph.data.identity import identify, identities
from tabgraph.data.names import listed
from tabgraph.data.notes import table_notes
from tabgraph.data.rows import Rows, subset
from tabgraph.data.schema import infer_schema
from tabgraph.data.target import infer_target
from tabgraph.data.task import DEFAULT_OBJECTIVES, TASKS
from tabgraph.errors import InputError
from tabgraph.files import array_writer, write_json
from tabgraph.io.selecting import chunks, rows_at
from tabgraph.pipeline.steps import Step, Summary, Table, Work
from tabgraph.plugins import source_digest

SAMPLED_CELLS = 20_000_000


@dataclass(frozen=True)
class Ingest(Step[Dataset]):
    """It streams the table three times, and keeps only a few numbers of each row in memory."""

    name = "ingest"

    table: Table
    settings: Settings
    folds: int = 1  # One is a hold-out of `validation_share`; more are for cross-validation.

    @property
    def key(self) -> object:
        used, objective = self.settings.only("data", "read", "objective"), self.settings.objective
        task = objective and source_digest(TASKS[objective])
        return self.table.fingerprint, self.table.schema, self.folds, used, task

    def compute(self, work: Work) -> None:
        table, data, objective = self.table.rows, self.settings.data, self.settings.objective
        if objective and not data.task:
            data = data.model_copy(update={"task": TASKS[objective].kind})
        schema = self.table.schema or infer_schema(table, data, self.settings.read)
        labels = table.select(pl.nth(table.collect_schema().names().index(str(data.target))))
        column = labels.collect(engine="streaming").to_series()
        target = infer_target(column, data)
        targets = target.encode(column)
        del column
        objective = objective or DEFAULT_OBJECTIVES[target.task]
        if TASKS[objective].kind != target.task:
            raise InputError(f"The objective {objective!r} is not one for {target.task}.")

        known = [identify(part, schema.features(part), schema, data) for _, part in chunks(table)]
        key_type = np.result_type(*(part.pop("key") for part in known))
        digest, group, time = (
            np.concatenate([part.pop(name) for part in known])
            for name in ("digest", "group", "time")
        )
        folds, digest = np.full(len(digest), TRAIN, np.int8), identities(digest, data)
        if self.table.eval_set is None:
            units, strata = np.where(group > 0, group, digest), targets * bool(target.labels)
            folds = assign_folds(units, time, strata, data, self.folds)
        np.save(work.folder / "seen.npy", digest[folds != TEST])
        del digest, group, time

        fitted = np.flatnonzero(folds == TRAIN if self.folds == 1 else folds != TEST)
        values = targets[fitted]
        task = TASKS[objective].fit(objective, target, values[~np.isnan(values)], data)
        sample = rows_at(table, subset(fitted, max(1_000, SAMPLED_CELLS // len(schema.columns))))
        encoder = Encoder.fit(sample, schema, task, data)
        encoder.save(work.folder / "encoder")
        self._write(encoder, folds, key_type, work.folder)
        work.summary.notes += table_notes(sample, schema, target)
        _describe(self.load(work.folder), work.summary)

    def load(self, folder: Path) -> Dataset:
        return Dataset.load(folder)

    def _write(self, encoder: Encoder, folds: np.ndarray, key_type: np.dtype, out: Path) -> None:
        """Write the encoded rows in the order of their folds. An `eval_set` is fold 1."""
        given = [] if self.table.eval_set is None else [encoder.encode(self.table.eval_set)]
        key_type = np.result_type(key_type, *(rows.key for rows in given))
        in_order = np.concatenate([np.sort(folds), *(np.ones(len(r), np.int8) for r in given)])
        ends = {fold: int(np.searchsorted(in_order, fold)) for fold in np.unique(in_order)}
        with ExitStack() as files:
            writers = {
                name: files.enter_context(array_writer(out / "rows" / f"{name}.npy", len(in_order)))
                for name in (field.name for field in fields(Rows))
            }

            def append(fold: np.int8, rows: Rows) -> None:
                for name, array in vars(replace(rows, key=rows.key.astype(key_type))).items():
                    writers[name](array, ends[fold])
                ends[fold] += len(rows)

            read = 0
            for span, chunk in chunks(self.table.rows):
                if (read := span.stop) > len(folds):
                    break
                rows = encoder.encode(chunk)
                rows = replace(rows, position=rows.position + span.start)
                for fold in np.unique(folds[span]):
                    append(fold, rows[folds[span] == fold])
            if read != len(folds):
                raise OSError("The table changed while it was being read.")
            for rows in given:
                append(np.int8(1), rows)
        np.save(out / "folds.npy", in_order)
        write_json(out / "dataset.json", {"has_eval_set": bool(given)})


def _describe(data: Dataset, summary: Summary) -> None:
    encoder, fold = data.encoder, data.fold()
    target, unlabelled = encoder.target.name, int(np.isnan(data.rows.target).sum())
    if not len(fold.train.labelled):
        raise InputError(f"No training row has a {target!r} and a weight above zero.")
    summary.figures |= {
        "train_rows": len(fold.train),
        "valid_rows": len(fold.valid),
        "test_rows": len(data.test),
        "unlabelled_rows": unlabelled,
        "used_columns": len(encoder.used_columns),
    }
    if unlabelled:
        summary.notes.append(f"{unlabelled:,} rows have no {target!r}: they are unlabelled.")
    offered = {*encoder.schema.number_columns, *encoder.schema.category_columns}
    if dropped := [encoder.column_names[i] for i in sorted(offered - set(encoder.used_columns))]:
        summary.notes.append(
            f"Dropped, as empty, constant or never repeating in the training rows: "
            f"{listed(dropped)}."
        )
