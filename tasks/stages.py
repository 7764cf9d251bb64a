"""The library's stages, each cached under everything that its result depends on."""

from collections.abc import Callable
from pathlib import Path

from tabgraph.config import Settings
from tabgraph.config.run import RunSettings
from tabgraph.pipeline import assemble as assembling
from tabgraph.pipeline import graph as linking
from tabgraph.pipeline import ingest as ingesting
from tabgraph.pipeline import train as training
from tabgraph.pipeline.snapshot import Snapshot
from tabgraph.pipeline.summary import Summary
from tabgraph.recommend import training as recommending
from tabgraph.runtime.cluster import dask_mapper, scheduler_address
from tabgraph.runtime.console import say, shown_progress
from tabgraph.runtime.progress import Progress
from tabgraph.tasks.step import step
from tabgraph.tracking.job import Job

# Settings are left out of a stage's key by name, so that a new one counts until it is listed.
_UNUSED = {
    "ingest": {"model", "preset", "threshold_metric", "graph", "table2graph"},
    "graph": {"model", "preset", "threshold_metric", "table2graph"},
    "gcn": {"preset", "threshold_metric", "table2graph"},
    "table2graph": {"preset", "threshold_metric", "graph", "gcn"},
}


@step
def check_cluster(job: Job) -> None:
    """Find out now, and not after ingestion, if the user's workers cannot do the work."""
    if scheduler_address(job.settings.scheduler):
        with dask_mapper(job.settings.scheduler, job.workspace.folder):
            pass


@step
def ingest(job: Job, table: Snapshot) -> Path:
    def compute(out: Path, progress: Progress) -> None:
        ingesting.ingest(table.scan(), job.settings, out, table.schema)

    return _run_stage(job, "ingest", (table.content, table.order, table.schema), compute)


@step
def build_graph(job: Job, dataset: Path) -> Path:
    def compute(out: Path, progress: Progress) -> None:
        with dask_mapper(job.settings.scheduler, job.workspace.folder) as mapper:
            linking.build_graph(dataset, job.settings, out, mapper, progress)

    return _run_stage(job, "graph", dataset.name, compute)


@step
def train_gcn(job: Job, dataset: Path, graph: Path) -> Path:
    def compute(out: Path, progress: Progress) -> None:
        training.train_gcn(dataset, graph, job.settings, out, progress)

    return _run_stage(job, "gcn", graph.name, compute)


@step
def train_table2graph(job: Job, dataset: Path) -> Path:
    def compute(out: Path, progress: Progress) -> None:
        training.train_table2graph(dataset, job.settings, out, progress)

    return _run_stage(job, "table2graph", dataset.name, compute)


@step
def assemble(job: Job, dataset: Path, trained: dict[str, Path], graph: Path | None) -> Path:
    def compute(out: Path, progress: Progress) -> None:
        with dask_mapper(job.settings.scheduler, job.workspace.folder) as mapper:
            assembling.assemble(dataset, trained, graph, job.settings, out, mapper)

    return _run_stage(job, "assemble", [folder.name for folder in trained.values()], compute)


@step
def train_recommender(job: Job, table: Snapshot) -> Path:
    def compute(out: Path, progress: Progress) -> None:
        recommending.train_recommender(table.scan(), job.settings, out, progress)

    return _run_stage(job, "recommend", (table.content, table.order), compute)


def _run_stage(
    job: Job, stage: str, inputs: object, compute: Callable[[Path, Progress], None]
) -> Path:
    """Compute a stage or find it in the cache, and log what it reports either way."""
    computed = False

    def shown(out: Path) -> None:
        nonlocal computed
        with shown_progress(stage) as progress:
            compute(out, progress)
        computed = True

    out = job.workspace.cached(stage, (inputs, _used_settings(job.settings, stage)), shown)
    summary = Summary.load(out)
    prefix = "graph_" if stage == "graph" else ""
    figures = {prefix + name: value for name, value in summary.figures.items()}
    job.run.log_figures(figures | {f"seconds_{stage}": summary.seconds * computed})
    job.run.log_curves(summary.curves)
    for file in sorted(out.glob("*.parquet")):
        job.run.log_file(file)
    say(f"{stage}: done in {summary.seconds:.1f} s" if computed else f"{stage}: reused")
    for note in summary.notes:
        say(f"  {note}")
    return out


def _used_settings(settings: Settings, stage: str) -> object:
    unused = set(RunSettings.model_fields) | _UNUSED.get(stage, set())
    used = settings.model_dump(mode="json", exclude=unused)
    if stage == "ingest":
        used["gcn"] = settings.gcn.architecture
    return used
