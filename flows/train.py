"""From a table to a tracked model, behind the checks and the gate."""

from pathlib import Path

from prefect import flow
from prefect.states import State

from tabgraph.config import Settings
from tabgraph.flows.runs import alert_on_crash, announce, final_state, flow_job
from tabgraph.pipeline.plan import chosen_models
from tabgraph.pipeline.snapshot import Snapshot
from tabgraph.tasks import release, stages
from tabgraph.tasks.report import report
from tabgraph.tasks.table import check_table, fetch_table, skip_if_unchanged, stop_if_broken
from tabgraph.tracking.job import Job


@flow(
    name="tabgraph-train",
    persist_result=False,
    on_completion=[announce],
    on_failure=[announce],
    on_crashed=[announce, alert_on_crash],
)
def train(settings: Path | Settings, accept_changes: bool = False, force: bool = False) -> State:
    """Train on the settings' source. A schedule passes its file, which is read afresh each time."""
    with flow_job(settings) as job:
        stages.check_cluster(job)
        table = fetch_table(job)
        if not force and (skipped := skip_if_unchanged(job, table, accept_changes)):
            return final_state(skipped)
        findings = check_table(job, table)
        if findings and (stopped := stop_if_broken(job, findings, accept_changes)):
            return final_state(stopped)

        if job.settings.recommender.user:
            outputs = {"recommend": stages.train_recommender(job, table)}
        else:
            outputs = _train_model(job, table)
        verdict = release.judge(job, table, outputs, accept_changes)
        outcome = release.publish(job, table, outputs, verdict)
        report(job, outcome, outputs, findings.drift if findings else None)
        return final_state(outcome)


def _train_model(job: Job, table: Snapshot) -> dict[str, Path]:
    dataset = stages.ingest(job, table)
    models, outputs = chosen_models(dataset, job.settings), {"ingest": dataset}
    if "gcn" in models:
        outputs["graph"] = stages.build_graph(job, dataset)
        outputs["gcn"] = stages.train_gcn(job, dataset, outputs["graph"])
    if "table2graph" in models:
        outputs["table2graph"] = stages.train_table2graph(job, dataset)
    trained = {name: outputs[name] for name in models}
    return outputs | {"assemble": stages.assemble(job, dataset, trained, outputs.get("graph"))}
