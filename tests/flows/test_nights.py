"""A model's nights, one after another, on real Prefect and MLflow servers."""

import os
import re
import signal
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import mlflow
import numpy as np
import polars as pl
import pytest
import yaml
from prefect import get_client
from prefect.client.schemas.filters import DeploymentFilter, FlowFilter

from tabgraph.config import make_settings
from tabgraph.errors import Fault
from tabgraph.flows.score import score
from tabgraph.io.sql import export_query
from tabgraph.io.write import write_table
from tabgraph.runtime.tether import free_port, tethered
from tabgraph.tracking import turns
from tabgraph.tracking.job import started
from tabgraph.tracking.registry import Registry
from tabgraph.tracking.removals import record_removal
from tabgraph.tracking.runs import recent_runs
from tabgraph.tracking.store import artifact, client

DIES_AS_THE_ALIAS_IS_ABOUT_TO_MOVE = """
import os, mlflow, tabgraph.cli
mlflow.MlflowClient.set_registered_model_alias = lambda *_: os.kill(os.getpid(), 9)
tabgraph.cli.main()
"""


@pytest.fixture(scope="module")
def mlflow_server(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("mlflow")
    port = free_port()
    command = ["mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    environment = {
        "MLFLOW_BACKEND_STORE_URI": f"sqlite:///{tmp_path}/server.db",
        "MLFLOW_ARTIFACTS_DESTINATION": str(tmp_path / "artifacts"),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with (
        tethered(command, environment, tmp_path / "mlflow.log") as server,
        pytest.MonkeyPatch.context() as monkeypatch,
    ):
        server.wait_for(f"http://127.0.0.1:{port}/health")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        yield


def flow_runs(**filters):
    with get_client(sync_client=True) as prefect:
        runs = prefect.read_flow_runs(
            flow_filter=FlowFilter(name={"any_": ["tabgraph-train"]}), **filters
        )
    return sorted((run for run in runs if run.start_time), key=lambda run: run.start_time)


class Nights:
    """One model's settings file, its source, and what its champion must answer."""

    def __init__(self, name, folder, cli, customers):
        self.name, self.cli, self.probe, self.answers = name, cli, customers(9_020, 9_000), {}
        self.file, self.parts = folder / "nightly.yaml", folder / "parts"
        settings = {
            "name": name,
            "source": "parts",
            "data": {"target": "churned", "key": "id"},
            "model": "gcn",
            "preset": "fast",
            "gcn": {"epochs": 4},
            "webhook": "${HOOK}",
            "schedule": {"cron": "* * * * * */5", "timezone": "Asia/Tokyo"},
        }
        self.file.write_text(yaml.safe_dump(settings))
        self.parts.mkdir()
        self.deliver(customers(600))

    def deliver(self, table, part=0):
        table.write_parquet(self.parts / f"{part}.parquet")

    def ends(self, state, code=0):
        finished = self.cli("train", "--config", self.file, code=code)
        assert flow_runs()[-1].state.name == state
        assert flow_runs()[-1].state.is_failed() == bool(code)
        return finished.out

    def champion_is(self, number):
        assert Registry(self.name).champion().number == number
        served = mlflow.pyfunc.load_model(f"models:/{self.name}@champion")
        assert served.metadata.signature is not None
        found = served.predict(self.probe.to_pandas())["probability_no"].to_numpy()
        np.testing.assert_array_equal(found, self.answers.setdefault(number, found))
        assert not any(np.array_equal(found, a) for n, a in self.answers.items() if n != number)


@pytest.fixture
def unstarted(prefect_server, mlflow_server, webhook, name, cli, customers, tmp_path):
    yield Nights(name, tmp_path, cli, customers)
    stored = repr([run.parameters for run in flow_runs()]) + repr(recent_runs(name))
    assert "secret-token" not in stored


@pytest.fixture
def nights(unstarted):
    """After a first night."""
    unstarted.ends("Promoted")
    unstarted.champion_is(1)
    return unstarted


def test_the_scheduler_fires_a_night_and_its_schedule_outlives_it(
    unstarted, name, cli, spawn, eventually
):
    scheduled = {"deployment_filter": DeploymentFilter(name={"any_": [name]})}
    polling = {"PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    with spawn("tabgraph", "schedule", unstarted.file, env=polling) as process:
        first = eventually(lambda: [r for r in flow_runs(**scheduled) if r.end_time], every=0.5)[0]
        process.send_signal(signal.SIGINT)
        process.wait(60)
    assert (first.state.name, first.auto_scheduled) == ("Promoted", True)
    unstarted.champion_is(1)
    assert "Champion: version 1" in cli("status", name).out
    # At this pace the runs that Prefect has laid out ahead can run out, until it adds more.
    eventually(lambda: "Next run: 20" in cli("status", name).out, every=2)


def test_nights_are_skipped_refused_and_promoted_as_the_table_changes(
    nights, name, customers, webhook
):
    assert "unchanged since version 1" in nights.ends("Skipped")
    assert len(Registry(name).versions()) == 1
    nights.champion_is(1)

    noise = [pl.col(name).shuffle(seed) + 1_000 for seed, name in enumerate(["spend", "visits"])]
    nights.deliver(customers(3_500, 2_000).with_columns(*noise, pl.col("plan").shuffle(2)))
    assert "constant guess" in nights.ends("Rejected", code=3)
    assert "its rejection stands" in nights.ends("Rejected", code=3)
    nights.champion_is(1)

    nights.deliver(customers(1_500).drop("visits"))
    assert "'visits' is lost" in nights.ends("Stopped", code=3)
    nights.champion_is(1)
    assert [call["outcome"] for call in webhook] == ["rejected", "rejected", "stopped"]

    nights.deliver(customers(600))
    nights.deliver(customers(1_500, 600), part=1)
    nights.ends("Promoted")
    nights.champion_is(3)
    metrics = client().get_run(Registry(name).champion().run_id).data.metrics
    assert metrics["gate_rows"] == metrics["valid_rows"]
    assert {"gate_champion_loss", "largest_drift", "new_rows_distance"} <= set(metrics)


def test_a_killed_night_is_closed_by_the_next_which_can_be_undone(
    nights, name, cli, spawn, customers, webhook
):
    nights.deliver(customers(2_500))
    dying = ("-c", DIES_AS_THE_ALIAS_IS_ABOUT_TO_MOVE, "train", "--config", nights.file)
    with spawn("python", *dying, stderr=subprocess.DEVNULL) as process:
        assert process.wait(240) == -signal.SIGKILL
    nights.champion_is(1)
    nights.ends("Promoted")
    nights.champion_is(3)
    assert flow_runs()[-2].state.is_crashed()
    assert recent_runs(name)[1].info.status == "KILLED"
    assert [call["outcome"] for call in webhook] == ["crashed"]

    cli("rollback", name)
    nights.champion_is(1)
    nights.ends("Skipped")
    nights.champion_is(1)
    cli("promote", name, 3)
    nights.champion_is(3)


@pytest.fixture
def machines(mlflow_server, night, name, customers, tmp_path, monkeypatch):
    """Train a quick model, in a workspace of the caller's choice."""
    monkeypatch.setattr(turns, "_LOOK_SECONDS", 0.02)
    customers(300).write_parquet(tmp_path / "table.parquet")
    base = {"name": name, "source": str(tmp_path / "table.parquet"), "model": "ridge"}
    base |= {"data": {"target": "churned", "key": "id"}, "workspace": tmp_path / "work"}
    return lambda **given: night(base, given, force=True), make_settings(base)


def test_machines_take_turns_even_at_the_same_workspace_path(machines, name, webhook, monkeypatch):
    train, settings = machines
    with started("train", name, settings) as first:
        # The other machine finds a disk of its own at that path.
        settings.workspace.rename(settings.workspace.with_name("first"))
        with pytest.raises(Fault, match=r"has not ended in .* \(wait_limit\)"):
            train(wait_limit=0.1, webhook=os.environ["HOOK"])
        assert client().get_run(first.run.id).info.status == "RUNNING"
        assert client().list_artifacts(first.run.id)
        first.conclude("skipped", "")
    assert [call["outcome"] for call in webhook] == ["failed"]

    inside, most = [], []

    def job(workspace):
        with started("train", name, settings.model_copy(update={"workspace": workspace})) as job:
            inside.append(job)
            job.conclude("skipped", "")
            most.append(len(inside))
            inside.remove(job)

    with ThreadPoolExecutor() as pool:
        list(pool.map(job, [settings.workspace / str(number) for number in range(3)]))
    assert most == [1, 1, 1]

    monkeypatch.setattr(turns, "_SILENT_SECONDS", 0.1)
    with started("train", name, settings) as silent:
        assert train(workspace=settings.workspace / "other").state == "promoted"
        assert client().list_artifacts(silent.run.id)
        with pytest.raises(Fault, match="promoted nothing"):
            silent.confirm()


@pytest.mark.parametrize("change", ["The champion was changed", "Rows were removed"])
def test_the_alias_stays_if_the_model_changed_during_the_run(change, machines, name, monkeypatch):
    train, register = machines[0], Registry.register
    train()

    def meanwhile(*arguments):
        if change == "Rows were removed":
            record_removal(name, "elsewhere", "id", pl.Series(["c1"]))
        else:
            client().delete_registered_model_alias(name, "champion")
        return register(*arguments)

    monkeypatch.setattr(Registry, "register", meanwhile)
    with pytest.raises(Fault, match=change):
        train()
    assert Registry(name).champion() in (None, Registry(name).version(1))


@pytest.fixture
def bucket(s3):
    s3.create_bucket(Bucket="shop")
    return "s3://shop"


@contextmanager
def under_load(url, rows):
    """Four clients that keep asking. Yields the versions that have answered."""
    versions, stopped = set(), threading.Event()

    def ask():
        with httpx.Client(trust_env=False, timeout=60) as client:
            while not stopped.wait(0.03):
                answer = client.post(url, json={"dataframe_records": rows}).raise_for_status()
                versions.add(answer.json()["model_version"])

    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(ask) for _ in range(4)]
        try:
            yield versions
        finally:
            stopped.set()
    for finished in clients:
        finished.result()


def test_the_loop_closes_from_scores_through_late_labels_to_a_running_server(
    unstarted, name, cli, postgres, bucket, webhook, customers, spawn, eventually, tmp_path
):
    def query(sql):
        return pl.read_parquet(export_query(postgres, sql, Path(tempfile.mkdtemp(dir=tmp_path))))

    scoring = {"source": f"{bucket}/active.csv", "out": postgres, "table": "scores"}
    settings = yaml.safe_load(unstarted.file.read_text()) | {
        "source": f"{bucket}/parts",
        "notify_promotions": True,
        "scoring": scoring | {"append": True, "key": "id", "columns": ["plan"]},
    }
    unstarted.file.write_text(yaml.safe_dump(settings))
    write_table([customers(600)], f"{bucket}/parts/0.parquet", [])
    unstarted.ends("Promoted")

    serving = ("serve", name, "--port", 0, "--poll", 0.3)
    with spawn("tabgraph", *serving, stdout=subprocess.PIPE) as server:
        active = customers(1_600, 600)
        write_table([active.drop("churned")], scoring["source"], [])
        assert score(unstarted.file) == score(unstarted.file) == 1_000
        scores = query("SELECT * FROM scores")
        assert sorted(scores["id", "plan"].rows()) == sorted(active["id", "plan"].rows())
        assert set(scores["model_version"]) == {1}

        # Those on the basic plan now leave whatever they spend.
        left = pl.when(pl.col("plan") == "basic").then(pl.lit(">50%")).otherwise("churned")
        write_table([active.with_columns(churned=left)], f"{bucket}/parts/1.parquet", [])
        url = re.search(r"http://127.0.0.1\S+", server.stdout.readline())[0]
        with under_load(url, active[:1].to_dicts()) as versions:
            eventually(lambda: versions == {1})
            cli("train", "--config", unstarted.file, "--accept-changes")
            eventually(lambda: versions == {1, 2})
            versions.clear()
            cli("rollback", name)
            eventually(lambda: 1 in versions)

    assert [call["outcome"] for call in webhook] == ["promoted", "decayed", "promoted"]
    status = cli("status", name).out
    assert "Alert: Version 1, the champion, has decayed" in status
    assert re.search(r"version 1: log loss \S+ \(expected \S+\) on 1,000 labelled rows", status)
    assert status.count("scored 1,000 rows") == 2
    run = client().get_run((version := Registry(name).version(2)).run_id)
    assert (run.info.run_name, flow_runs()[-1].name) == (
        "train: promoted v2",
        f"{name}: promoted v2",
    )
    assert run.inputs.dataset_inputs[0].dataset.digest == run.data.tags["tabgraph.data_fingerprint"]
    assert version.source == f"models:/{run.outputs.model_outputs[0].model_id}"
    assert not [p for p in run.data.params if p.startswith(("recommender", "table2graph"))]
    page = artifact(version.run_id, "report.html").read_text()
    assert "Night by night" in page and "has decayed" in page
    assert "hunter2" not in repr([recent_runs(name), webhook, version.logged("settings.json")])
