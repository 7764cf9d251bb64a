"""The steps of a plan as tasks, each cached under everything that its value depends on."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from tabgraph.pipeline.steps import Runner, Step, Summary, Work, Workers
from tabgraph.runtime.cluster import dask_mapper, scheduler_address
from tabgraph.runtime.console import say, shown_progress
from tabgraph.runtime.threads import Mapper, on_processes, on_threads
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


@task
def run_step(job: Job, step: Step[Any]) -> Path:
    """Compute a step or find it in the cache, and log what it reports either way."""
    folder = job.workspace.output(step.name, step.key)
    if computed := not folder.exists():
        with (
            job.workspace.attempt(folder) as draft,
            _mapper(job, step.workers) as mapper,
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


def _mapper(job: Job, workers: Workers) -> AbstractContextManager[Mapper]:
    """The user's cluster if there is one. Local processes start slowly, so they outlast a step."""
    if workers == "processes" and not scheduler_address(job.settings.scheduler):
        return nullcontext(on_processes)
    if workers:
        return dask_mapper(job.settings.scheduler, job.workspace.folder)
    return nullcontext(on_threads)
