"""The commands on a scheduler and workers in processes of their own."""

import os
import platform
import resource
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from distributed import Client
from polars.testing import assert_frame_equal

from tabgraph.errors import Fault, InputError
from tabgraph.graph.edges import load_scipy
from tabgraph.members.neural import member
from tabgraph.pipeline import encoding
from tabgraph.runtime import cluster as runtime
from tabgraph.runtime.cluster import dask_mapper
from tabgraph.runtime.faults import is_transient
from tabgraph.runtime.tether import free_port
from tabgraph.tracking import scoring

LOOPBACK_ONLY = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture(scope="module")
def cluster(spawn, tmp_path_factory):
    port, elsewhere = free_port(), tmp_path_factory.mktemp("workers")
    address = f"tcp://127.0.0.1:{port}"
    worker = ("dask", "worker", address, "--nthreads", 1, "--no-nanny", *LOOPBACK_ONLY)
    with ExitStack() as stack:
        stack.enter_context(spawn("dask", "scheduler", "--port", port, *LOOPBACK_ONLY))
        for _ in range(2):
            stack.enter_context(spawn(*worker, cwd=elsewhere))
        client = stack.enter_context(Client(address, timeout=120, set_as_default=False))
        client.wait_for_workers(2)
        yield client


def test_a_local_cluster_takes_only_its_own_client(tmp_path):
    with runtime.dask_client(None, tmp_path) as own:
        assert own.submit(abs, -1).result() == 1
        assert own.cluster.scheduler.worker_ttl is None, "It must outlast the machine's sleep."
        with pytest.raises(OSError):
            Client(own.scheduler.address.replace("tls", "tcp"), timeout=0.3, set_as_default=False)


def test_workers_that_do_not_share_the_folder_are_named(cluster, tmp_path, monkeypatch):
    # A relative path means another folder to each process, as a path does to another machine.
    monkeypatch.chdir(tmp_path)
    shared = Path("private")
    with (
        pytest.raises(InputError, match="cannot see"),
        dask_mapper(cluster.scheduler.address, shared),
    ):
        pass


def test_workers_with_other_source_are_named(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(runtime, "code_version", lambda: "edited")
    with (
        pytest.raises(InputError, match="another tabgraph's source"),
        dask_mapper(cluster.scheduler.address, tmp_path),
    ):
        pass


def test_training_and_partitioned_prediction(
    cluster, prefect_server, cli, name, quick, customers, tmp_path, monkeypatch
):
    remote = ("--set", f"scheduler={cluster.scheduler.address}")
    shared = ("--set", f"workspace={tmp_path / 'shared'}")
    customers(1_000).write_csv(table := tmp_path / "table.csv")
    cli("train", table, "--target", "churned", "--name", "local", *quick)
    cli("predict", "local", table, "--out", tmp_path / "local.parquet")

    monkeypatch.setattr(scoring, "PARTITION_ROWS", 150)
    before = tasks_run(cluster)
    cli("train", table, "--target", "churned", "--name", name, *quick, *remote, *shared)
    trained = tasks_run(cluster)
    cli("predict", name, table, "--out", tmp_path / "remote.parquet", *remote, *shared)
    assert trained > before
    assert tasks_run(cluster) == trained + 7
    local, found = (pl.read_parquet(tmp_path / f"{where}.parquet") for where in ("local", "remote"))
    assert_frame_equal(found, local, abs_tol=1e-5)
    assert not list((tmp_path / "shared").glob("scoring-*"))


def test_a_team_that_loses_a_worker_resumes_from_its_checkpoint(
    spawn, night, name, customers, tmp_path, monkeypatch, caplog
):
    def watch(dies):
        from tabgraph.members.neural import training
        from tabgraph.runtime.optimiser import AdamW

        step, training.CHECKPOINT_SECONDS, training.sizes = AdamW.step, 0, []

        def watched(optimiser, loss, rate, team, *others):
            training.sizes.append(team.size)
            if dies and len(training.sizes) == 14:
                os._exit(1)
            return step(optimiser, loss, rate, team, *others)

        AdamW.step = watched

    def steps():
        from tabgraph.members.neural import training

        return training.sizes

    monkeypatch.setattr(member, "TEAM_ROWS", 100)
    monkeypatch.setattr(encoding, "PARTITION_ROWS", 700)
    customers(2_048).write_csv(table := tmp_path / "table.csv")
    port = free_port()
    worker = ("dask", "worker", address := f"tcp://127.0.0.1:{port}", "--nthreads", 1, "--no-nanny")
    settings = {"source": str(table), "name": name, "scheduler": address, "model": "gcn"}
    settings |= {"data": {"target": "churned"}, "gcn": {"epochs": 4, "batch_size": 256}}
    with (
        spawn("dask", "scheduler", "--port", port, *LOOPBACK_ONLY),
        spawn(*worker, *LOOPBACK_ONLY),
        spawn(*worker, *LOOPBACK_ONLY),
        Client(address, timeout=120, set_as_default=False) as client,
    ):
        client.wait_for_workers(2)
        for dies, own in zip((True, False), sorted(client.nthreads()), strict=True):
            client.run(watch, dies, workers=[own])
        assert night(settings).state == "promoted"
        (sizes,) = client.run(steps).values()
    # 26 steps in four rounds. The leader died in the first of the third, and 40 follow to catch up.
    assert sizes[:27] == [2] * 14 + [1] * 13
    assert len(sizes) < 27 + 50
    assert "worker was lost" in caplog.text


def test_a_worker_killed_in_the_middle_changes_nothing(cluster, cli, tmp_path):
    pl.DataFrame(np.random.default_rng(0).normal(size=(80_000, 4))).write_parquet(
        table := tmp_path / "table.parquet"
    )
    cli("graph", table, "--out", tmp_path / "local")

    def die_in_the_third_partition():
        from tabgraph.graph.search import partitioned

        save, saved = partitioned.save_arrays, []

        def dying(*arguments):
            if len(saved) == 2:
                os._exit(1)
            saved.append(save(*arguments))

        partitioned.save_arrays = dying

    cluster.run(die_in_the_third_partition, workers=list(cluster.nthreads())[:1])
    address = cluster.scheduler.address
    cli("graph", table, "--out", tmp_path / "remote", "--set", f"scheduler={address}")
    assert len(cluster.nthreads()) == 1
    assert (load_scipy(tmp_path / "local") != load_scipy(tmp_path / "remote")).nnz == 0


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Dask sets only glibc's allocator.")
def test_a_worker_reuses_the_memory_that_it_has_freed(tmp_path, monkeypatch):
    def page_faults():
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        for _ in range(50):
            np.ones(2**19 - 1_024)  # about 1,000 pages
        return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with runtime.dask_client(None, tmp_path, processes=True) as client:
        as_dask_has_it = client.submit(page_faults).result()
        assert client.submit(runtime.on_one_thread, page_faults).result() < as_dask_has_it / 5


def test_no_run_waits_for_ever_for_a_worker(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(runtime, "_WORKER_WAIT_SECONDS", 1)
    for _ in ("the last worker dies", "there is none at the start"):
        with (
            pytest.raises(Fault, match="had no worker") as raised,
            dask_mapper(cluster.scheduler.address, tmp_path) as mapper,
        ):
            list(mapper(os._exit, range(4)))
        assert not is_transient(raised.value)


def tasks_run(cluster):
    return sum(cluster.run(lambda dask_worker: dask_worker.state.executed_count).values())
