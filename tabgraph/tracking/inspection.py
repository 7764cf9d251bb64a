"""What a run asks of its table before training: is it new, and is it sound?"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from tabgraph import __version__
from tabgraph.config import Settings
from tabgraph.config.run import RunSettings
from tabgraph.data.names import listed
from tabgraph.data.notes import leaking_columns
from tabgraph.data.rows import Rows, subset
from tabgraph.errors import InputError
from tabgraph.io.selecting import rows_at
from tabgraph.model.comparison import Comparison
from tabgraph.model.model import Model
from tabgraph.model.true_test import FEWEST_ROWS, TrueTest, are_new
from tabgraph.pipeline.snapshot import Snapshot
from tabgraph.pipeline.trained import Champion
from tabgraph.pipeline.workspace import fingerprint
from tabgraph.report.run import NOTABLE_DRIFT
from tabgraph.runtime.console import say
from tabgraph.tracking.checks import Findings, Profile, compare, drift, profile
from tabgraph.tracking.job import Job
from tabgraph.tracking.registry import PROFILE, Version

_MEASURED_ROWS = 2_000
_NOTABLE_DISTANCE = 2


def inputs_fingerprint(table: Snapshot, settings: Settings) -> str:
    learning = settings.model_dump(mode="json", exclude=set(RunSettings.model_fields))
    return fingerprint(table.content, learning, __version__)


def earlier_answer(job: Job, table: Snapshot) -> Version | None:
    """The version of this same table and settings, if the gate or a person has ruled on it."""
    inputs, champion = inputs_fingerprint(table, job.settings), job.registry.champion()
    if champion and champion.inputs == inputs:
        return champion
    ruled_out = (found for found in job.registry.versions() if found.rejected or found.rolled_back)
    return next((version for version in ruled_out if version.inputs == inputs), None)


def check_table(job: Job, table: Snapshot, accept_changes: bool) -> Findings:
    """Log the table's profile, and compare the table with the champion's if there is one."""
    sample, version = table.sample(), job.registry.champion()
    now, found = _profile(table, sample, job.settings), Findings(accepted=accept_changes)
    if version and job.champion:
        before, model = Profile.model_validate(version.logged(PROFILE)), job.champion.model
        if isinstance(model, Model):
            before = before.of({*model.used_inputs, before.target} - {*job.settings.data.ignore})
        found.faults += compare(before, now, job.settings.checks)
        if isinstance(model, Model) and not found.faults:
            found.faults += _new_leaks(model, table, sample)
            with suppress(InputError):  # It cannot read tonight's rows, which the gate will say.
                sample = _check_new_rows(job, model, table, found)
        _check_drift(job, before, sample, found)
        if not (accept_changes and found.faults):
            now = now.remembering(before)
        job.run.log_json({"faults": found.faults, "drift": found.drift}, "checks.json")
    job.run.log_json(now.model_dump(), PROFILE)
    return found


def keeping_callers(table: Snapshot, champion: Champion | None) -> Snapshot:
    """Make each column optional that the champion's callers need not send.

    Where one of theirs is gone, as when it is renamed, they have to change anyway.
    """
    if not champion:
        return table
    required, inputs = set(champion.model.inputs[0]), table.schema.inputs
    if not required <= set(table.rows.collect_schema()):
        return table
    return replace(table, schema=table.schema.with_optional(set(inputs) - required))


def check_labels(champion: Champion, rows: Rows, is_new: np.ndarray, found: Findings) -> None:
    """Find labels that contradict the champion, and say so if it fails on the new rows."""
    model = champion.model
    assert isinstance(model, Model)
    if not (test := TrueTest.of(model, rows, is_new)):
        return
    which = test.is_new if test.is_new.sum() >= FEWEST_ROWS else np.ones(len(test.rows), bool)
    if (overall := test.against_constant(which)).gain < 0:
        tested = f"{overall.rows:,} {'new ' if test.is_new[which].all() else ''}rows"
        found.failing = f"The champion is failing too: on {tested}, {_losses(model, overall)}."
    if _has_skill(champion) and (wrong := test.contradiction()):
        first, last = wrong.rows.position.min(), wrong.rows.position.max()
        where = f"rows {first:,} to {last:,}, counting from 0"
        if model.encoder.timeline:
            where = f"the rows of {model.encoder.time_span(wrong.rows.time)}"
        found.contradicted = True
        found.faults.append(
            f"the labels of {where}, contradict {'like rows' if wrong.are_new else 'those'} that "
            f"it learned from, and the champion is failing on them: "
            f"{_losses(model, wrong.comparison)}"
        )


def _losses(model: Model, compared: Comparison) -> str:
    return (
        f"its {model.task.loss_name} is {compared.ours:.4g}, against {compared.theirs:.4g} for a "
        "constant guess"
    )


def _has_skill(champion: Champion) -> bool:
    """A model that never beat a constant cannot be contradicted."""
    if (record := champion.record) is None:
        return True
    ours, theirs = record["loss"].to_numpy(), record["constant_loss"].to_numpy()
    rows = np.arange(len(record))
    return (
        Comparison.of(ours, theirs, np.ones(len(rows)), rows).gain > 0 and len(rows) >= FEWEST_ROWS
    )


def _check_new_rows(job: Job, model: Model, table: Snapshot, found: Findings) -> pl.DataFrame:
    """Test the champion on tonight's rows. Returns those on which drift is to be measured."""
    assert job.champion
    positions = table.sample_with_newest(job.settings.data.time)
    frame = rows_at(table.rows, positions)
    rows = replace(model.encoder.encode(frame), position=positions)
    is_new = are_new(model, rows)
    check_labels(job.champion, rows, is_new, found)
    if model.graph and is_new.any():
        distance = model.unfamiliarity(rows[subset(np.flatnonzero(is_new), _MEASURED_ROWS)]).mean()
        job.run.log_metrics({"new_rows_distance": distance})
        if distance > _NOTABLE_DISTANCE:
            say(f"New rows lie {distance:.1f} times as far from their neighbours as stored rows.")
    return frame.filter(is_new) if is_new.sum() >= FEWEST_ROWS else frame


def _check_drift(job: Job, before: Profile, rows: pl.DataFrame, found: Findings) -> None:
    found.drift, limit = drift(before, rows), job.settings.checks.max_drift
    job.run.log_metrics({"largest_drift": max(found.drift.values(), default=0)})
    if drifted := [name for name, index in found.drift.items() if index > NOTABLE_DRIFT]:
        say(f"Drifted since the champion's table: {listed(drifted)}.")
    found.faults += [
        f"column {name!r} drifted by {index:.2f}"
        for name, index in found.drift.items()
        if limit and index > limit
    ]


def _new_leaks(champion: Model, table: Snapshot, sample: pl.DataFrame) -> list[str]:
    """Look at each column that the champion does not use, on the rows that have it."""
    new = [name for name in table.schema.inputs if name not in champion.used_inputs]
    if not new:
        return []
    present = sample.filter(pl.any_horizontal(pl.selectors.by_name(new).is_not_null()))
    leaks = {
        name
        for rows in (sample, present)
        if len(rows)
        for name in leaking_columns(rows, table.schema, champion.task.target)
    }
    return [
        f"the new column {name!r} gives the target away (list it in data.ignore if it is not "
        "known at the time of a prediction)"
        for name in new
        if name in leaks
    ]


def _profile(table: Snapshot, sample: pl.DataFrame, settings: Settings) -> Profile:
    kinds = {column.name: column.kind for column in table.schema.columns}
    target, time = settings.data.target, settings.data.time
    if target and (labelled := sample[target].is_not_null()).any():
        # The newest rows often have no label yet, and do not count as gaps.
        order = table.schema.times(sample) if time else np.arange(len(sample))
        sample = sample.filter(order <= order[labelled.to_numpy()].max())
    # A column that the champion uses may be empty tonight, and so no input.
    watched = {*(table.schema.inputs or table.schema.carried), target}
    watched |= {c.name for c in table.schema.columns if c.reason and c.kind == "ignored"}
    used = sample[[name for name in sample.columns if name in watched]]
    steady = ("number", "boolean", "category", "code", None)
    drifting = {name for name in used.columns if kinds.get(name) in steady}
    return profile(used, target, drifting, rows=table.height, distinct_rows=table.distinct_rows)
