"""What a run asks of its table before training: is it new, and is it sound?"""

import numpy as np
import polars as pl

from tabgraph import __version__
from tabgraph.config import Settings
from tabgraph.config.run import RunSettings
from tabgraph.data.names import listed
from tabgraph.errors import InputError
from tabgraph.model.model import Model
from tabgraph.pipeline.snapshot import Snapshot
from tabgraph.pipeline.workspace import fingerprint
from tabgraph.report.run import NOTABLE_DRIFT
from tabgraph.runtime.console import say
from tabgraph.tracking.checks import Findings, Profile, compare, profile
from tabgraph.tracking.job import Job
from tabgraph.tracking.registry import Version

PROFILE = "profile.json"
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


def check_table(job: Job, table: Snapshot) -> Findings:
    """Log the table's profile, and compare it with the champion's if there is one."""
    sample, target = table.sample(), job.settings.data.target
    job.run.log_json(_profile(table, sample, job.settings).model_dump(), PROFILE)
    champion = job.registry.champion()
    if champion is None:
        return Findings([], {})
    before = Profile.model_validate(champion.logged(PROFILE))
    for name in job.settings.data.ignore:
        before.columns.pop(name, None)
    found = compare(before, sample, table.height, target, job.settings.checks)
    job.run.log_json({"faults": found.faults, "drift": found.drift}, "checks.json")
    job.run.log_metrics({"largest_drift": max(found.drift.values(), default=0)})
    if drifted := [name for name, drift in found.drift.items() if drift > NOTABLE_DRIFT]:
        say(f"Drifted since the champion's table: {listed(drifted)}.")
    if not found.faults:
        _log_unfamiliarity(job, sample)
    return found


def _profile(table: Snapshot, sample: pl.DataFrame, settings: Settings) -> Profile:
    kinds = {column.name: column.kind for column in table.schema.columns}
    target = settings.data.target
    data = {*(table.schema.inputs or table.schema.carried), target}
    used = sample[[name for name in sample.columns if name in data]]
    steady = ("number", "boolean", "category", "code", None)
    return profile(used, table.height, target, {n for n in used.columns if kinds.get(n) in steady})


def _log_unfamiliarity(job: Job, sample: pl.DataFrame) -> None:
    """How far the rows that are new to the champion lie from their neighbours in its graph."""
    if not (isinstance(model := job.champion, Model) and model.graph):
        return
    try:
        new = sample.filter(~model.has_seen(sample)).head(_MEASURED_ROWS)
    except InputError:  # It cannot read tonight's rows, which the gate will say.
        return
    distances = model.unfamiliarity(model.encoder.encode_features(new))
    if len(distances):
        distance = float(np.mean(distances))
        job.run.log_metrics({"new_rows_distance": distance})
        if distance > _NOTABLE_DISTANCE:
            say(f"New rows lie {distance:.1f} times as far from their neighbours as stored rows.")
