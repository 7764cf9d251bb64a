"""With nothing configured, in processes of their own."""

import os
import signal
import socket
import subprocess
import urllib.request
from contextlib import suppress
from urllib.parse import urlsplit

import psutil
import pytest

from tabgraph.runtime.tether import free_port, reserved_port

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    return {"TABGRAPH_HOME": str(home), "PREFECT_HOME": str(home / "prefect")}


def processes_of(environment):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("TABGRAPH_HOME") == environment["TABGRAPH_HOME"]:
                found.append(process)
    return found


def listening(parent):
    hosts = set()
    with suppress(psutil.Error):
        for process in (psutil.Process(parent.pid), *psutil.Process(parent.pid).children(True)):
            hosts |= {c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"}
    return hosts


def turns_others_away(url):
    os.seteuid(65_534)
    try:
        caller = socket.socket()
    finally:
        os.seteuid(0)
    with caller, suppress(ConnectionError):
        caller.connect(("127.0.0.1", urlsplit(url).port))
        caller.sendall(b"GET /health HTTP/1.0\r\n\r\n")
        return not caller.recv(1)
    return True


@pytest.mark.skipif(os.geteuid(), reason="Only root can stand in for another account.")
def test_prefects_server_is_closed_to_other_accounts(prefect_server):
    assert turns_others_away(prefect_server)


def test_an_interrupted_run_leaves_no_process_and_the_next_resumes(alone, spawn, eventually):
    with spawn("tabgraph", "demo", env=alone, **PIPES) as process:
        assert any(line.startswith("ingest: done") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=120)[1]
        assert process.returncode == 130
        assert processes_of(alone) == []

    hosts = set()
    with spawn("tabgraph", "demo", env=alone, **PIPES) as process:
        eventually(
            lambda: hosts.update(listening(process)) or process.poll() is not None, every=0.1
        )
        out, err = process.communicate()
        assert process.returncode == 0, err
        assert processes_of(alone) == []
    assert hosts == {"127.0.0.1"}
    assert "Champion: version 1" in out
    assert "ingest: reused" in err
    stages = (
        "Read",
        "ingest",
        "graph",
        "gcn",
        "table2graph",
        "kernel",
        "trees",
        "blend",
        "relink",
        "assemble",
        "  ",
    )
    assert all(line.startswith(stages) for line in err.splitlines()), err


def test_the_ui_serves_the_store_and_dies_with_its_command(alone, spawn, eventually):
    with spawn("tabgraph", "ui", "--port", 0, env=alone, **PIPES) as process:
        url = process.stdout.readline().split()[1]
        with urllib.request.urlopen(
            f"{url}/api/2.0/mlflow/experiments/get?experiment_id=0"
        ) as page:
            assert b"Default" in page.read()
        assert listening(process) == {"127.0.0.1"}
        assert os.geteuid() or turns_others_away(url)
        process.kill()
        eventually(lambda: not processes_of(alone))


def test_servers_that_start_together_get_different_ports():
    with reserved_port(free_port()) as first, reserved_port(first) as second:
        assert first != second


def test_help_imports_no_heavy_library(spawn):
    listing = "import sys, tabgraph.cli; print(*sys.modules)"
    with spawn("python", "-c", listing, **PIPES) as process:
        imported = set(process.communicate()[0].split())
    assert "typer" in imported
    assert not imported & {"torch", "polars", "numpy", "mlflow", "prefect", "pydantic"}
