"""The run's HTML report, in MLflow and linked from Prefect."""

from pathlib import Path

from prefect.artifacts import create_link_artifact

from tabgraph.report.page import write_report
from tabgraph.report.run import RunFacts
from tabgraph.runtime.alerts import described
from tabgraph.runtime.console import say
from tabgraph.tasks.step import step
from tabgraph.tracking.job import Job, Outcome
from tabgraph.tracking.store import artifact_address, client

REPORT = "report.html"


@step
def report(
    job: Job, outcome: Outcome, stages: dict[str, Path], drift: dict[str, float] | None
) -> None:
    """The model is published by now, and a page that cannot be drawn must not fail its night."""
    figures = client().get_run(job.run.id).data.metrics
    steps = ("fetch", "checks", "gate", "publish")
    facts = RunFacts(
        name=job.name,
        stages=stages,
        state=outcome.state,
        reason=outcome.reason,
        version=outcome.version,
        drift=drift,
        seconds={name: figures[f"seconds_{name}"] for name in steps},
    )
    try:
        with job.timed("report"):
            page = job.workspace.scratch() / REPORT
            write_report(facts, page)
            job.run.log_file(page)
        create_link_artifact(artifact_address(job.run.id, REPORT), "Report", description="Report")
        job.run.tag(report=artifact_address(job.run.id, REPORT))
    except Exception as error:
        say(f"The report could not be made. {described(error)}")
