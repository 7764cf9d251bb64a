"""A model's nights, one after another, on real Prefect and MLflow servers."""

import json
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import mlflow
import numpy as np
import polars as pl
import pytest
import yaml
from prefect import get_client
from prefect.client.schemas.filters import DeploymentFilter, FlowFilter

from tabgraph.runtime.tether import free_port, tethered
from tabgraph.tracking.registry import Registry
from tabgraph.tracking.runs import recent_runs
from tabgraph.tracking.store import client

DIES_AS_THE_ALIAS_IS_ABOUT_TO_MOVE = """
import os, mlflow, tabgraph.cli
mlflow.MlflowClient.set_registered_model_alias = lambda *_: os.kill(os.getpid(), 9)
tabgraph.cli.main()
"""


@pytest.fixture
def mlflow_server(tmp_path, monkeypatch):
    port = free_port()
    command = ["mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    environment = {
        "MLFLOW_BACKEND_STORE_URI": f"sqlite:///{tmp_path}/server.db",
        "MLFLOW_ARTIFACTS_DESTINATION": str(tmp_path / "artifacts"),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with tethered(command, environment, tmp_path / "mlflow.log") as server:
        server.wait_for(f"http://127.0.0.1:{port}/health")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        yield


@pytest.fixture
def webhook(monkeypatch):
    received = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response_only(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HOOK", f"http://127.0.0.1:{server.server_port}/secret-token")
        yield received
        server.shutdown()


def flow_runs(**filters):
    with get_client(sync_client=True) as prefect:
        runs = prefect.read_flow_runs(
            flow_filter=FlowFilter(name={"any_": ["tabgraph-train"]}), **filters
        )
    return sorted((run for run in runs if run.start_time), key=lambda run: run.start_time)


def test_nights(
    prefect_server, mlflow_server, webhook, cli, spawn, eventually, customers, tmp_path
):
    parts, file, probe = tmp_path / "parts", tmp_path / "nightly.yaml", customers(9_020, 9_000)
    settings = {
        "name": "nights",
        "source": "parts",
        "data": {"target": "churned", "key": "id"},
        "model": "gcn",
        "preset": "fast",
        "gcn": {"epochs": 4},
        "webhook": "${HOOK}",
        "schedule": {"cron": "* * * * * */10", "timezone": "Asia/Tokyo"},
    }
    file.write_text(yaml.safe_dump(settings))
    parts.mkdir()
    answers = {}

    def champion_is(number):
        assert Registry("nights").champion().number == number
        served = mlflow.pyfunc.load_model("models:/nights@champion")
        assert served.metadata.signature is not None
        found = served.predict(probe.to_pandas())["probability_no"].to_numpy()
        np.testing.assert_array_equal(found, answers.setdefault(number, found))
        assert not any(np.array_equal(found, answers[n]) for n in answers if n != number)

    def night(state, code=0):
        finished = cli("train", "--config", file, code=code)
        assert flow_runs()[-1].state.name == state
        assert flow_runs()[-1].state.is_failed() == bool(code)
        return finished.out

    # The first night is fired by the scheduler, whose schedule outlives it.
    customers(600).write_parquet(parts / "0.parquet")
    scheduled = {"deployment_filter": DeploymentFilter(name={"any_": ["nights"]})}
    with spawn("tabgraph", "schedule", file, env={"PREFECT_RUNNER_POLL_FREQUENCY": "1"}) as process:
        first = eventually(lambda: [r for r in flow_runs(**scheduled) if r.end_time], every=0.5)[0]
        process.send_signal(signal.SIGINT)
        process.wait(60)
    assert (first.state.name, first.auto_scheduled) == ("Promoted", True)
    champion_is(1)
    assert "Champion: version 1" in cli("status", "nights").out
    # At this pace the runs that Prefect has laid out ahead can run out, until it adds more.
    eventually(lambda: "Next run: 20" in cli("status", "nights").out, every=2)

    assert "unchanged since version 1" in night("Skipped")
    assert len(Registry("nights").versions()) == 1
    champion_is(1)

    customers(1_500, 600).write_parquet(parts / "1.parquet")
    night("Promoted")
    champion_is(2)
    figures = client().get_run(Registry("nights").champion().run_id).data.metrics
    assert figures["gate_rows"] == figures["test_rows"]
    assert {"gate_champion_loss", "largest_drift", "new_rows_distance"} <= set(figures)

    (parts / "1.parquet").unlink()
    scrambled = customers(1_500).with_columns(pl.col("churned").shuffle(0))
    scrambled.write_parquet(parts / "0.parquet")
    assert "constant guess" in night("Rejected", code=3)
    assert "its rejection stands" in night("Rejected", code=3)
    champion_is(2)

    customers(1_500).drop("visits").write_parquet(parts / "0.parquet")
    assert "'visits' is lost" in night("Stopped", code=3)
    champion_is(2)
    assert [call["outcome"] for call in webhook] == ["rejected", "rejected", "stopped"]

    customers(2_500).write_parquet(parts / "0.parquet")
    dying = ("-c", DIES_AS_THE_ALIAS_IS_ABOUT_TO_MOVE, "train", "--config", file)
    with spawn("python", *dying, stderr=subprocess.DEVNULL) as process:
        assert process.wait(240) == -signal.SIGKILL
    champion_is(2)
    night("Promoted")
    champion_is(5)
    assert flow_runs()[-2].state.is_crashed()
    assert recent_runs("nights")[1].info.status == "KILLED"

    cli("rollback", "nights")
    champion_is(2)
    night("Skipped")
    champion_is(2)

    cli("promote", "nights", 5)
    champion_is(5)
    stored = repr([run.parameters for run in flow_runs()]) + repr(recent_runs("nights"))
    assert "secret-token" not in stored
