"""After `purge`, no byte of a removed key is left under the state folder."""

import errno
import json

import mlflow
import polars as pl
import pytest
from mlflow.cli import gc

from tabgraph.config import make_settings
from tabgraph.data.digest import digest_text
from tabgraph.data.removed import are_removed, salted
from tabgraph.errors import InputError
from tabgraph.flows.score import score
from tabgraph.flows.train import train
from tabgraph.pipeline.workspace import Workspace
from tabgraph.runtime.environment import home
from tabgraph.tracking.erasure import _erased
from tabgraph.tracking.registry import Registry
from tabgraph.tracking.removals import record_removal, removed_keys
from tabgraph.tracking.runs import Run, recent_runs
from tabgraph.tracking.store import client, tracking_uri

KEY = "leaver-4711"


def files_with(key):
    def holds(file):
        if file.suffix == ".parquet" and key in pl.read_parquet(file.read_bytes()).write_json():
            return True
        return key.encode() in file.read_bytes()

    return {file.name for file in home().rglob("*") if file.is_file() and holds(file)}


@pytest.fixture
def table(customers):
    """Its first row is plainly mislabelled, so a report names it."""
    leaver = {"id": KEY, "spend": 99.0, "visits": 29, "plan": "None", "churned": "no"}
    return pl.concat([pl.DataFrame([leaver]), customers(400)])


@pytest.fixture
def given(name, table, tmp_path):
    table.write_parquet(tmp_path / "table.parquet")
    settings = {"name": name, "source": str(tmp_path / "table.parquet"), "model": "gcn"}
    settings |= {"preset": "fast", "gcn": {"epochs": 4}, "checks": {"loss_tolerance": 9}}
    return settings | {"data": {"target": "churned", "key": "id"}}


def test_no_byte_of_a_key_is_left(prefect_server, given, table, name, cli, tmp_path, monkeypatch):
    train(make_settings(given))
    pl.concat([table[:1], table]).write_parquet(repeated := tmp_path / "repeated.parquet")
    scoring = {"source": str(repeated), "out": tmp_path / "scores.csv", "key": "id"}
    with pytest.raises(InputError, match=KEY):
        score(make_settings(given, {"scoring": scoring}))

    def interrupted(*_):
        raise RuntimeError("The upload is cut short.")

    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(mlflow.MlflowClient, "finalize_logged_model", interrupted)
        train(make_settings(given), force=True)

    # What killed processes leave behind.
    own, tuning = (Workspace.of(make_settings(), folder) for folder in (name, f"{name}-tuning"))
    with tuning.claimed():
        pass
    for left in (own.folder / "removing-1", tuning.scratch(), home() / "work/scoring-1/source"):
        left.mkdir(parents=True, exist_ok=True)
        table.write_parquet(left / "table.parquet")
    found = files_with(KEY)
    assert found >= {"report.html", "key.npy", "table.parquet", "mlflow.db"}
    assert found & {"prefect.db", "prefect.db-wal"}

    cli("update", name, "--remove-key", KEY)
    cli("purge", name)
    assert files_with(KEY) == set()
    assert "but '***' is repeated" in cli("status", name).out


@pytest.mark.parametrize("key", ["7", "O'Neil", "Zoë d'Arc", 'a "b"', "back\\slash", "-@é"])
def test_a_quoted_key_is_erased_from_a_message_and_from_json(key):
    def message(value):
        return f"The champion's key 'id' must name 7 rows, but {value} is repeated."

    removed = {"id": pl.Series("salt", salted(digest_text([key]), "salt"))}
    before, after = message(repr(key)), message(f"{repr(key)[0]}***{repr(key)[0]}")
    assert _erased(removed, before) == after
    assert json.loads(_erased(removed, json.dumps({"message": before}))) == {"message": after}


def test_a_removal_outlives_its_run(night, given, name, cli):
    night(given)
    cli("update", name, "--remove-key", "c7")
    client().delete_run(run := Registry(name).champion().run_id)
    store = tracking_uri()
    arguments = ["--backend-store-uri", store, "--tracking-uri", store, "--run-ids", run]
    gc.main(arguments, standalone_mode=False)
    assert run not in [found.info.run_id for found in recent_runs(name)]

    outcome = night(given)
    assert outcome.state == "promoted"
    assert client().get_run(outcome.run_id).data.metrics["rows"] == 400
    assert "Versions deleted: 1." in cli("purge", name).out


def test_removals_are_digests_with_a_salt_of_the_models_own(name):
    keys = pl.Series([f"key {number}" for number in range(1_000)])
    for model in (name, f"{name}2"):
        record_removal(model, "first", "the id", keys[:450])
        record_removal(model, "second", "the id", keys[400:500])
    ours, theirs = (removed_keys(model)["the id"] for model in (name, f"{name}2"))
    assert are_removed(digest_text(keys), ours).tolist() == [True] * 500 + [False] * 500
    assert not set(ours) & {*theirs, *digest_text(keys).tolist()}


def test_purge_makes_room_before_it_writes(night, given, name, cli, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(mlflow.MlflowClient, "finalize_logged_model", full)
    with pytest.raises(OSError):
        night(given, {"model": "ridge"})
    (upload,) = client().search_logged_models([recent_runs(name)[0].info.experiment_id])
    workspace, start = Workspace.of(make_settings(), name), Run.start
    monkeypatch.setattr(
        Run, "start", lambda *of, **tags: start(*of, **tags) if workspace.is_empty() else full()
    )
    assert not workspace.is_empty() and list(home().glob(f"**/{upload.model_id}/*/data"))
    assert "The caches are deleted" in cli("purge", name).out
    assert not list(home().glob(f"**/{upload.model_id}/*/data"))
