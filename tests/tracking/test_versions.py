import polars as pl
import pytest

from tabgraph.config import make_settings
from tabgraph.data.digest import digest_text
from tabgraph.model.model import Model
from tabgraph.pipeline.workspace import Workspace
from tabgraph.tracking.registry import Registry
from tabgraph.tracking.store import client


@pytest.fixture
def train(night, name, customers, tmp_path):
    def run(rows, **data):
        customers(rows).write_csv(tmp_path / "table.csv")
        settings = {"name": name, "source": str(tmp_path / "table.csv"), "model": "gcn"}
        settings |= {"preset": "fast", "gcn": {"epochs": 4}, "checks": {"loss_tolerance": 0.2}}
        return night(settings, {"data": {"target": "churned", "key": "id", **data}})

    return run


def held_keys(name):
    keys = Model.load(Registry(name).champion().folder()).graph.rows.key
    return {key.decode() for key in keys}


@pytest.mark.parametrize("test_share", [0, 0.2])
def test_new_rows_join_the_graph_behind_the_gate(test_share, train, cli, name, customers, tmp_path):
    train(800, test_share=test_share)
    before, new = held_keys(name), customers(1_500, 800)
    new.with_columns(pl.col("churned").shuffle(0)).write_csv(tmp_path / "scrambled.csv")
    cli("update", name, tmp_path / "scrambled.csv", code=3)
    assert held_keys(name) == before

    new.write_csv(tmp_path / "new.csv")
    cli("update", name, tmp_path / "new.csv")
    updated = held_keys(name)
    assert updated > before
    assert len(updated) == pytest.approx(1_500 * (1 - test_share), abs=300 * test_share)
    assert "unchanged since version 2" in train(800, test_share=test_share).reason
    # The rows that an update holds out are the ones that a retrain holds out.
    train(1_500, test_share=test_share)
    assert held_keys(name) == updated


def test_a_removal_holds_across_rollbacks_and_nights(train, cli, name, tmp_path):
    train(500)
    held_out = set(Registry(name).champion().record()["digest"])
    first, second, *_ = sorted(k for k in held_keys(name) if digest_text([k]).item() in held_out)
    train(700)
    out = cli("update", name, "--remove-key", first).out
    assert "Versions that still hold removed rows: 2, 1" in out
    pl.DataFrame({"id": [second]}).write_csv(tmp_path / "keys.csv")
    cli("update", name, "--remove", tmp_path / "keys.csv")
    assert not held_keys(name) & {first, second}

    cli("rollback", name)
    assert max(int(key[1:]) for key in held_keys(name)) < 500
    assert not held_keys(name) & {first, second}

    old = Registry(name).version(1).folder()
    assert "Versions deleted: 1, 2, 3." in cli("purge", name).out
    assert not old.exists()
    for version in Registry(name).versions():
        assert not set(version.record()["digest"]) & set(digest_text([first, second]).tolist())
    assert Workspace.of(make_settings(), name).is_empty()
    assert "No earlier champion" in cli("rollback", name, code=2).err

    assert client().get_run(train(900).run_id).data.metrics["rows"] == 898
    assert not held_keys(name) & {first, second}
