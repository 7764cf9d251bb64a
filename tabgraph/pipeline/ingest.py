"""The first step: give each row a fold, fit the encoder, and write the table as arrays."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from tabgraph.config import Settings
from tabgraph.config.data import DataSettings, in_time_units
from tabgraph.data.dataset import Dataset
from tabgraph.data.encode import Encoder
from tabgraph.data.folds import TEST, TRAIN, assign_folds, fold_count, validation_share
from tabgraph.data.identity import FEW_REPEATS, are_draws, told_apart
from tabgraph.data.names import counted, listed
from tabgraph.data.notes import table_notes
from tabgraph.data.objectives import fit_task, with_implied_task
from tabgraph.data.rows import subset
from tabgraph.data.schema import Schema, counts, infer_schema
from tabgraph.data.scores import Scorer
from tabgraph.data.target import infer_target
from tabgraph.data.task import TASKS
from tabgraph.data.timeline import Timeline
from tabgraph.errors import InputError
from tabgraph.io.selecting import rows_at
from tabgraph.pipeline.encoding import GAP_EVERY, Encoding, count_folds, identify_rows, with_gaps
from tabgraph.pipeline.steps import Step, Summary, Table, Work
from tabgraph.plugins import source_digest

SAMPLED_CELLS = 20_000_000
EMBEDDED_ROWS_A_SECOND = 500  # of the time limit
NOTABLE_REPEATS = 0.01
HORIZON_SHARE = 0.05


@dataclass(frozen=True)
class Ingest(Step[Dataset]):
    """It streams the table three times, and keeps only a few numbers of each row in memory."""

    name = "ingest"
    is_partitioned = True

    table: Table
    settings: Settings

    @property
    def key(self) -> object:
        used, objective = (
            self.settings.only("data", "read", "objective", "time_limit"),
            self.settings.objective,
        )
        task = objective and source_digest(TASKS[objective])
        return (
            self.table.fingerprint,
            self.table.schema,
            used,
            task,
            self.settings.preset == "paper",
        )

    def compute(self, work: Work) -> None:
        table, objective = self.table.rows, self.settings.objective
        data = with_implied_task(self.settings.data, objective)
        schema = self.table.schema or infer_schema(table, data, self.settings.read)
        labels = pl.nth(table.collect_schema().names().index(str(data.target))).alias("label")
        column, counted = table.select(labels, counts=counts(data)).collect(engine="streaming")
        if not counted.any():
            raise InputError("No row has a weight and an exposure above zero.")
        target = infer_target(column.filter(counted).alias(str(data.target)), data)
        targets = np.where(counted, target.encode(column.alias(target.name)), np.nan)
        del column

        known = identify_rows(table, len(targets), schema, data, work.mapper)
        digest, group, time = (known.pop(name) for name in ("digest", "group", "time"))
        if not data.key:
            digest = _with_repeats_settled(digest, table, schema, work.summary)
        folds = np.full(len(digest), TRAIN, np.int8)
        if self.table.eval_set is None:
            units, strata = np.where(group > 0, group, digest), targets * bool(target.labels)
            count = fold_count(units[~np.isnan(strata)], len(schema.inputs), data)
            folds = assign_folds(units, time, strata, data.model_copy(update={"folds": count}))
        timeline = _timeline(time[~np.isnan(targets) & (folds != TEST)], schema, data)
        del group, time

        fitted = np.flatnonzero((folds != TEST) & counted.to_numpy())
        values = targets[fitted]
        task = fit_task(objective, target, values[~np.isnan(values)], data)
        if task.takes_exposure and not objective:
            work.summary.notes.append(
                f"{target.name!r} is like a count or an amount, so its mean is fitted with a log "
                "link, by the objective 'poisson'."
            )
        cells = sum(column.size or 1 for column in schema.columns)
        size = SAMPLED_CELLS // cells
        if self.settings.time_limit and any(column.is_embedded for column in schema.columns):
            size = min(size, int(EMBEDDED_ROWS_A_SECOND * self.settings.time_limit))
        sample = rows_at(table, sampled := subset(fitted, max(1_000, size)))
        gaps = [  # the optional columns that seldom have a gap of their own
            column.name
            for column in schema.columns
            if column.optional
            and sample[column.name].n_unique() > 1
            and sample[column.name].null_count() < len(sample) / GAP_EVERY
        ]
        encoder = replace(
            Encoder.fit(with_gaps(sample, gaps), schema, task, data), timeline=timeline
        )
        unused = set(schema.inputs) - {encoder.column_names[i] for i in encoder.used_columns}
        encoder = replace(encoder, schema=schema.with_optional(unused - {data.exposure}))
        scorers = self._scorers(
            encoder, sample, digest[sampled], folds[sampled], count_folds(folds)
        )
        if scorers:
            encoder = replace(encoder, embeddings=tuple(scorer.embedding for scorer in scorers))
        encoding = Encoding(
            encoder=encoder,
            scorers=scorers,
            digest=digest,
            folds=folds,
            key_type=known["key"].dtype,
            gaps=gaps,
        )
        encoding.write(table, self.table.eval_set, work.folder, work.mapper)
        work.summary.notes += table_notes(sample, schema, target)
        _describe(self.load(work.folder), work.summary)

    def load(self, folder: Path) -> Dataset:
        return Dataset.load(folder)

    def _scorers(
        self,
        encoder: Encoder,
        sample: pl.DataFrame,
        digest: np.ndarray,
        folds: np.ndarray,
        count: int,
    ) -> list[Scorer]:
        """One for each embedding. The papers' models get no feature that is made from labels."""
        if not encoder.embeddings or self.settings.preset == "paper":
            return []
        bare, order = replace(encoder, embeddings=()), np.argsort(folds, kind="stable")
        rows = replace(bare.encode(sample), digest=digest)[order]
        data = Dataset(bare, rows, folds[order], self.table.eval_set is not None)
        return [Scorer.fit(e, sample[e.column.name], data, count) for e in encoder.embeddings]


def _with_repeats_settled(
    digest: np.ndarray, table: pl.LazyFrame, schema: Schema, summary: Summary
) -> np.ndarray:
    """Copies of a row keep one digest, and so one fold. Repeats that are no copies may part."""
    repeats = len(digest) - pl.Series(digest).n_unique()
    if repeats < NOTABLE_REPEATS * len(digest):
        return digest
    _, firsts, copies = np.unique(digest, return_index=True, return_counts=True)
    if are_draws(schema.features(rows_at(table, subset(np.sort(firsts), 2_000))), copies):
        return told_apart(digest) if np.median(copies) > FEW_REPEATS else digest
    summary.notes.append(
        f"{repeats:,} rows repeat the features of an earlier row, one of them {copies.max():,} "
        "times in all. Copies are held out together, and count once in a standard error."
    )
    return digest


def _timeline(times: np.ndarray, schema: Schema, data: DataSettings) -> Timeline | None:
    if not data.time:
        if data.label_delay:
            raise InputError("The setting 'data.label_delay' needs a time column: set data.time.")
        return None
    dated = next(c.kind for c in schema.columns if c.role == "time") != "ignored"
    oldest, recent, newest = np.quantile(times, [0, 1 - HORIZON_SHARE, 1])
    delay = in_time_units(data.label_delay, "data.label_delay", dated)
    return Timeline(oldest=oldest, newest=newest, delay=delay, horizon=newest - recent)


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
        summary.notes.append(f"Unlabelled: {counted(unlabelled, 'row')} with no {target!r}.")
    labelled, held_out = len(data.rows.labelled), len(data.between(1, TEST).labelled)
    wanted = labelled * validation_share(encoder.data, labelled)
    if data.fold_count <= 1 and not (data.has_eval_set or wanted / 2.5 < held_out < wanted * 2.5):
        summary.notes.append(
            f"{held_out:,} rows are held out for validation, not about {wanted:,.0f}: there are "
            "few different rows, groups or times."
        )
    if unscored := len(data.between(1, 2).labelled) - len(fold.valid.labelled):
        summary.notes.append(
            f"{unscored:,} validation rows are of a class or a segment that the training rows "
            "lack. They are learned, but left out of the scores."
        )
    if encoder.task.classes and labelled >= 100:
        sizes = np.bincount(data.rows.target[data.rows.labelled].astype(int))
        if lone := [encoder.target.labels[index] for index in np.flatnonzero(sizes == 1)]:
            summary.notes.append(f"Only one row has each of the classes {listed(lone)}: a slip?")
    offered = {*encoder.schema.number_columns, *encoder.schema.category_columns}
    unused = (encoder.column_names[i] for i in sorted(offered - set(encoder.used_columns)))
    if dropped := [name for name in unused if name != encoder.data.exposure]:
        summary.notes.append(
            f"Dropped, as empty, constant or never repeating in the training rows: "
            f"{listed(dropped)}."
        )
