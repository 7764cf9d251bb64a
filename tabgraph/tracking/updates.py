"""Adding labelled rows to the champion with no training, behind the gate."""

from dataclasses import replace

import numpy as np
import polars as pl

from tabgraph.data.folds import TEST, TRAIN, assign_folds
from tabgraph.data.names import counted
from tabgraph.errors import InputError
from tabgraph.io.sources import scoring_rows
from tabgraph.model.comparison import Comparison
from tabgraph.model.model import Model
from tabgraph.model.true_test import are_new
from tabgraph.pipeline.snapshot import without_removed
from tabgraph.tracking.checks import Findings
from tabgraph.tracking.gate import Verdict, against_champion
from tabgraph.tracking.inspection import check_labels
from tabgraph.tracking.job import Job, Outcome
from tabgraph.tracking.publishing import derived, publish, stop_if_broken
from tabgraph.tracking.removals import cleared_of, model_holding, removed_keys
from tabgraph.tracking.scoring import content_of


def add_rows(job: Job, source: str, query: str | None, accept_changes: bool) -> Outcome:
    """Judge the update on some of its rows, and then add those too."""
    version = job.registry.required_champion()
    if not (job.champion and isinstance(champion := job.champion.model, Model)):
        raise InputError(f"{job.name!r} takes no rows: `update` is for classifiers and regressors.")
    if model_holding(version, removed := removed_keys(job.name)):  # A removal was interrupted.
        champion = cleared_of(champion, removed)
    scanned = scoring_rows(
        source, query, job.settings.read, champion.schema, job.workspace.scratch()
    )
    new = without_removed(scanned, removed).collect()
    job.log_table(content_of(new.lazy()), len(new), source)
    rows = champion.encoder.encode(new)
    if not len(rows.labelled):
        raise InputError(f"None of the rows to add has a {champion.task.target.name!r}.")

    unseen, findings = are_new(champion, rows), Findings(accepted=accept_changes)
    # Rows that it holds come back to be corrected, so only the others can contradict it.
    check_labels(job.champion, rows[unseen], unseen[unseen], findings)
    if stopped := stop_if_broken(job, findings):
        return stopped

    data = champion.settings.data
    folds = assign_folds(
        rows.units, rows.time, rows.target * 0, data.model_copy(update={"folds": 1})
    )
    folds[~unseen] = TRAIN
    added = new.filter(folds != TEST)
    challenger = champion.with_rows(added)
    if findings.faults:
        verdict = Verdict(True, "Their labels contradict the champion, as accepted.")
    elif data.test_share:
        verdict = _judged(job, challenger, champion, new.filter(folds == TEST))
    else:
        trial = champion.with_rows(new.filter(folds == TRAIN))
        verdict = _judged(job, trial, champion, new.filter(folds != TRAIN))

    kept_out = len(new) - len(added)
    job.run.log_metrics({"added_rows": len(added), "held_out_rows": kept_out})
    counts = f"{counted(len(added), 'row')} added{f', {kept_out:,} held out' if kept_out else ''}."
    verdict = replace(verdict, reason=f"{counts} {verdict.reason}")
    # With its parent's fingerprint, a night on the unchanged table leaves the update in place.
    inputs = version.inputs if verdict.passed else ""
    saved = derived(job, challenger, version)
    return publish(job, challenger, saved, verdict, inputs=inputs, record=job.champion.record)


def _judged(job: Job, challenger: Model, champion: Model, frame: pl.DataFrame) -> Verdict:
    """The weights are the champion's, so the only question is whether the rows do harm."""
    rows, measure = champion.encoder.encode(frame), champion.task.loss_name
    ours, theirs = (model.row_losses(rows) for model in (challenger, champion))
    compared = Comparison.of(ours, theirs, rows.weight, rows.units)
    if not np.isfinite(compared.error):
        return Verdict(True, "There is too little to judge it on.")
    verdict = against_champion(compared, job.settings.loss_tolerance, measure)
    passed = f"It passed the gate: {measure} {verdict.reason}."
    return replace(verdict, reason=passed) if verdict.passed else verdict
