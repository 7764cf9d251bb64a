"""The steps of a plan as tasks, each cached under everything that its value depends on."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from tabgraph.pipeline.pieces import side_by_side
from tabgraph.pipeline.steps import Runner, Step, Summary, Work, are_for_processes
from tabgraph.runtime.cluster import dask_mapper, dask_workers, scheduler_address
from tabgraph.runtime.console import say, shown_progress
from tabgraph.runtime.threads import LOCAL_PROCESSES, on_threads, thread_count
from tabgraph.tasks.retries import task
from tabgraph.tracking.job import Job


@task
def check_cluster(job: Job) -> None:
    """Find out now, and not after ingestion, if the user's workers cannot do the work."""
    if scheduler_address(job.settings.scheduler):
        with dask_mapper(job.settings.scheduler, job.workspace.folder):
            pass


class AsTasks(Runner):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job

    def execute(self, step: Step[Any]) -> Path:
        return run_step.with_options(name=step.name)(self.job, step)

    def share_out(self, steps: Sequence[Step[Any]], is_long: bool) -> None:
        if scheduler_address(self.job.settings.scheduler) or (is_long and thread_count() > 1):
            run_pieces.with_options(name="members")(self.job, steps)


@task
def run_pieces(job: Job, steps: Sequence[Step[Any]]) -> None:
    """Do the pieces of the steps that are not cached: on the user's cluster, or on processes."""
    space, address = job.workspace, scheduler_address(job.settings.scheduler)
    outputs = [(step, space.output(step.name, step.key)) for step in steps]
    pieces = [p for step, out in outputs if not out.exists() for p in step.pieces(space.draft(out))]
    if pieces if address else are_for_processes(pieces):
        reached = dask_workers(address, space.folder) if address else nullcontext(LOCAL_PROCESSES)
        with reached as workers, shown_progress("members") as progress:
            side_by_side(pieces, space.scratch(), workers, progress)


@task
def run_step(job: Job, step: Step[Any]) -> Path:
    """Compute a step or find it in the cache, and log what it reports either way."""
    folder = job.workspace.output(step.name, step.key)
    if computed := not folder.exists():
        cluster = dask_mapper(job.settings.scheduler, job.workspace.folder)
        with (
            job.workspace.attempt(folder) as draft,
            cluster if step.is_partitioned else nullcontext(on_threads) as mapper,
            shown_progress(step.name) as progress,
        ):
            step.run(Work(draft, mapper, progress))

    summary = Summary.load(folder)
    job.run.log_metrics({step.prefix + name: value for name, value in summary.figures.items()})
    job.run.log_metrics({f"seconds_{step.name}": summary.seconds * computed})
    job.run.log_curves(summary.curves)
    for file in sorted(folder.glob("*.parquet")):
        job.run.log_file(file)
    say(f"{step.name}: done in {summary.seconds:.1f} s" if computed else f"{step.name}: reused")
    for note in summary.notes:
        say(f"  {note}")
    return folder
