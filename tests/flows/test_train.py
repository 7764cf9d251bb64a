import errno
import json
import os
import shutil
import time
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.states import Cancelled, Completed, Running

from tabgraph.config import make_settings
from tabgraph.errors import InputError
from tabgraph.flows.deployments import deployments, run_again_if_cut_short
from tabgraph.flows.runs import loaded
from tabgraph.flows.score import score
from tabgraph.members.neural import training as loop
from tabgraph.members.neural.member import NeuralMember
from tabgraph.pipeline.workspace import Workspace
from tabgraph.runtime.environment import home
from tabgraph.runtime.faults import is_transient
from tabgraph.tasks import release
from tabgraph.tracking import store
from tabgraph.tracking.registry import Registry
from tabgraph.tracking.runs import recent_runs
from tabgraph.tracking.store import client

pytestmark = pytest.mark.usefixtures("prefect_server")


@pytest.fixture
def file(tmp_path, customers):
    customers(500).write_csv(tmp_path / "table.csv")
    return tmp_path / "table.csv"


@pytest.fixture
def train(cli, file, name, quick):
    def run(*options, code=0):
        return cli(
            "train", file, "--target", "churned", "--name", name, *quick, *options, code=code
        )

    return run


def reused(finished):
    return [line.split(":")[0] for line in finished.err.splitlines() if line.endswith(": reused")]


def test_a_run_is_tracked_and_its_champion_scores_new_rows(train, cli, name, customers, tmp_path):
    assert "Next: tabgraph predict" in train("--model", "auto", "--key", "id").out
    (run,) = recent_runs(name)
    assert run.data.params["gcn.epochs"] == "4.0"
    assert run.data.tags["tabgraph.data_fingerprint"]
    assert run.data.metrics["graph_recall"] > 0.98
    logged = {"valid_gcn_accuracy", "valid_table2graph_accuracy", "seconds_gcn", "gate_passed"}
    assert logged <= set(run.data.metrics)
    files = {entry.path for entry in client().list_artifacts(run.info.run_id)}
    assert {"adjacency.parquet", "interactions.parquet", "report.html"} <= files

    new, out = customers(900, 600), tmp_path / "out.parquet"
    new.drop("churned").write_csv(tmp_path / "new.csv")
    cli("predict", name, tmp_path / "new.csv", "--out", out)
    found = pl.read_parquet(out)
    assert found.columns == ["prediction", "probability_>50%", "probability_no", "id"]
    assert found["id"].equals(new["id"])
    assert (found["prediction"] == new["churned"]).mean() > 0.85

    cli("export", name, "--out", tmp_path / "saved")
    assert (tmp_path / "saved").stat().st_mode & 0o077 == 0
    cli("predict", tmp_path / "saved", tmp_path / "new.csv", "--out", out)
    assert pl.read_parquet(out).equals(found)

    out.unlink()
    scoring = {"source": str(tmp_path / "new.csv"), "out": out, "schedule": {"cron": "0 6 * * *"}}
    assert score(make_settings({"name": name, "scoring": scoring})) == len(new)
    assert pl.read_parquet(out).drop("model_version", "scored_at").equals(found)


def test_only_stages_with_the_same_inputs_are_reused(train, file, name, customers):
    train("--set", "keep_versions=2")
    assert reused(train("--force")) == ["ingest", "graph", "gcn", "blend", "relink", "assemble"]
    faster = ("--set", "gcn.learning_rate=0.01", "--set", "checks.loss_tolerance=9")
    assert reused(train(*faster)) == ["ingest", "graph", "relink"]
    assert reused(train("--set", "graph.k=15", "--set", "checks.loss_tolerance=9")) == ["ingest"]
    edited = customers(500).with_columns(pl.col("spend") + (pl.col("id") == "c3"))
    edited.write_csv(file)
    assert reused(train("--set", "keep_versions=2", "--set", "checks.loss_tolerance=9")) == []

    stages = Workspace.of(make_settings(), name).folder / "stages"
    assert [len(list(stage.iterdir())) for stage in stages.iterdir()] == [1] * 6
    assert [version.number for version in Registry(name).versions()] == [5, 4]


def test_a_full_disk_is_named_and_the_next_run_goes_on(train, name, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(NeuralMember, "save", full)
        assert train(code=1).err.splitlines()[-1].startswith("Error: The disk is full.")
    assert Registry(name).versions() == []
    assert recent_runs(name)[0].info.status == "FAILED"
    assert reused(train()) == ["ingest", "graph"]


def test_a_broken_training_resumes_from_its_checkpoint(train, monkeypatch):
    rounds, has_stalled = [], loop._has_stalled

    def breaking_in_the_third(scores, noise):
        rounds.append(len(scores))
        if len(rounds) == 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        return has_stalled(scores, noise)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "_has_stalled", breaking_in_the_third)
    train(code=1)
    train()
    assert rounds[:5] == [1, 2, 3, 3, 4]


def test_an_intended_change_is_accepted_with_one_option(train, file, name, customers):
    train()
    customers(500).rename({"spend": "euros"}).write_csv(file)
    assert "'spend' is lost" in train(code=3).out
    train("--accept-changes")
    assert Registry(name).champion().number == 2


def test_a_passing_fault_is_tried_again(train, monkeypatch):
    faults, take_snapshot = [ConnectionError("The source is down.")], release.take_snapshot

    def flaky(*arguments):
        if faults:
            raise faults.pop()
        return take_snapshot(*arguments)

    monkeypatch.setattr(release, "take_snapshot", flaky)
    monkeypatch.setattr(release.fetch_table, "retry_delay_seconds", 0)
    assert "will be tried again: The source is down." in train().err


@pytest.mark.parametrize(
    "error",
    [
        InputError("x"),
        KeyError("x"),
        FileNotFoundError(2, "x"),
        OSError("8 requested and 2 written"),
    ],
)
def test_lasting_faults_are_not_tried_again(error):
    assert not is_transient(error)


def test_a_stale_handle_is_tried_again_whichever_library_meets_it():
    assert is_transient(OSError(errno.ESTALE, "Stale file handle"))
    assert is_transient(pl.exceptions.ComputeError("parquet: Stale file handle (os error 116)"))


def test_a_run_that_hangs_ends_and_is_reported(train, name, webhook, monkeypatch):
    monkeypatch.setattr(release, "take_snapshot", lambda *_: time.sleep(600))
    limited = ("--set", "run_limit=1", "--set", f"webhook={os.environ['HOOK']}")
    assert "(run_limit)" in train(*limited, code=1).err
    assert [call["outcome"] for call in webhook] == ["failed"]
    assert recent_runs(name)[0].info.status == "FAILED"


def test_a_night_that_its_scheduler_cut_short_is_reported_and_queued_again(name, webhook, tmp_path):
    given = {"name": name, "webhook": "${HOOK}", "schedule": {"cron": "0 2 29 2 *"}}
    (file := tmp_path / "nightly.yaml").write_text(json.dumps(given))
    (served,) = deployments(file, loaded(file))
    with get_client(sync_client=True) as prefect:

        def queued_after(state, stopping):
            run = prefect.create_flow_run_from_deployment(deployment)
            for reached in (Running(), state):
                prefect.set_flow_run_state(run.id, reached, force=True)
            before = len(prefect.read_flow_runs(flow_run_filter=again))
            run_again_if_cut_short(served, stopping)
            run_again_if_cut_short(served, stopping)
            return len(prefect.read_flow_runs(flow_run_filter=again)) - before

        deployment, again = served.apply(), FlowRunFilter(tags={"all_": ["again"]})
        assert queued_after(Completed(), stopping=True) == 0
        assert queued_after(Cancelled(), stopping=False) == 0
        assert queued_after(Cancelled(), stopping=True) == 1
        assert queued_after(Running(), stopping=False) == 1
        prefect.delete_deployment(deployment)
    assert [call["outcome"] for call in webhook] == ["crashed"]

    file.write_text(json.dumps(given | {"seeed": 1}))
    with pytest.raises(InputError):
        loaded(file)
    assert webhook[-1]["reason"] == "Unknown setting 'seeed'."


def test_an_alert_comes_before_versions_fill_the_disk(night, file, name, webhook, monkeypatch):
    given = {"name": name, "source": str(file), "data": {"target": "churned"}, "model": "ridge"}
    night(given := given | {"webhook": os.environ["HOOK"]})
    size = sum(f.stat().st_size for f in Registry(name).champion().folder().rglob("*.*"))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5 * size + 100))
    night(given, {"keep_versions": 2}, force=True)
    assert webhook == []
    assert night(given, force=True).state == "promoted"
    assert [call["outcome"] for call in webhook] == ["disk"]
    assert "room for 5 more versions" in webhook[0]["reason"]


def test_a_database_as_the_tracking_uri_needs_a_place_for_models(name, tmp_path, monkeypatch):
    embedded = client()
    monkeypatch.setattr(store, "client", lambda: embedded)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "postgresql://127.0.0.1/mlflow")
    with pytest.raises(InputError, match="MLFLOW_DEFAULT_ARTIFACT_ROOT"):
        store.experiment_id(name)
    monkeypatch.setenv("MLFLOW_DEFAULT_ARTIFACT_ROOT", str(tmp_path))
    made = store.client().get_experiment(store.experiment_id(name))
    assert made.artifact_location == str(tmp_path)


def test_a_database_password_is_stored_nowhere(postgres, cli, name, quick, customers):
    url = postgres.replace("postgresql", "postgresql+psycopg")
    customers(400).to_pandas().to_sql(name, url, index=False)
    query = ("--query", f"SELECT * FROM {name} WHERE churned LIKE '%'")
    finished = cli("train", postgres, *query, "--target", "churned", *quick)
    assert Registry("postgres-churned").champion()
    refused = cli("train", postgres, "--query", "SELECT nothing", "--target", "churned", code=2)
    assert "hunter2" not in repr([finished, refused])
    files = (file for file in home().rglob("*") if file.is_file())
    assert [file for file in files if b"hunter2" in file.read_bytes()] == []


def test_a_recommender_takes_the_same_flow(cli, name, tmp_path):
    random = np.random.default_rng(0)
    users = np.repeat(np.arange(300), 12)
    items = 15 * (users % 6) + random.integers(15, size=len(users))
    pl.DataFrame({"who": users, "what": items}).write_csv(tmp_path / "pairs.csv")
    command = ("train", tmp_path / "pairs.csv", "--user", "who", "--item", "what", "--name", name)
    assert "most popular items" in cli(*command).out
    assert "against the champion" in cli(*command, "--force").out
    cli("predict", name, tmp_path / "pairs.csv", "--out", tmp_path / "scores.csv")
    assert pl.read_csv(tmp_path / "scores.csv").height == len(users)
    evaluated = json.loads(cli("evaluate", name, tmp_path / "pairs.csv", "--json").out)
    assert 0 < evaluated["learned_rows"] < evaluated["rows"]
