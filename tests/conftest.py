"""Shared servers and tables. No test touches the home or the servers of whoever runs it."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tabgraph.runtime.environment import configure_libraries

HOME = Path(tempfile.mkdtemp(prefix="tabgraph-tests-"))
for variable in list(os.environ):
    if variable.startswith(("PREFECT_", "MLFLOW_", "DASK_", "AWS_", "PG", "TABGRAPH_")):
        del os.environ[variable]
os.environ |= {"TABGRAPH_HOME": str(HOME), "PREFECT_HOME": str(HOME / "prefect")}
# Prefect lays out a schedule's runs once a minute, and the tests' schedules are quicker.
os.environ["PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS"] = "5"
configure_libraries()
if "PYTEST_XDIST_WORKER" in os.environ:  # The workers already take a core each.
    os.environ |= {"OMP_NUM_THREADS": "1", "POLARS_MAX_THREADS": "2"}
# A background job ignores Ctrl-C, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_unconfigure():
    shutil.rmtree(HOME, ignore_errors=True)


@dataclass
class Finished:
    code: int
    out: str
    err: str


@pytest.fixture(scope="session")
def prefect_server():
    """A lasting server, which every command with the same home finds and uses."""
    from tabgraph.runtime.prefect_server import prefect_api

    with prefect_api(lasting=True) as url:
        yield url


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run a command in this process, and check its exit status."""
    from tabgraph.cli import main

    def run(*arguments, code=0):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["tabgraph", *map(str, arguments)])
        with pytest.raises(SystemExit) as exited:
            main()
        finished = Finished(exited.value.code, *capsys.readouterr())
        assert finished.code == code, finished
        return finished

    return run


@pytest.fixture(scope="session", autouse=True)
def one_fold_unless_asked():
    """Bagging by default would multiply every fit. `test_bagging` has the default as it is."""
    from tabgraph.data import folds

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(folds, "BAGGED_ROWS", 0)
        yield


@pytest.fixture
def name(request):
    """A model name of this test's own."""
    return re.sub(r"\W", "_", request.node.name)[:90].strip("_")


@pytest.fixture(scope="session")
def quick():
    """Options for a model that trains in a moment."""
    return ["--model", "gcn", "--preset", "fast", "--set", "gcn.epochs=4"]


@pytest.fixture(scope="session")
def customers():
    """Make rows `start` to `stop` of one endless table, whose `churned` can be learned."""

    def make(stop, start=0):
        draws = np.random.default_rng(0).random((stop, 4))
        spend, visits, plan, noise = draws.T
        table = {
            "id": [f"c{number}" for number in range(stop)],
            "spend": (100 * spend).round(2),
            "visits": (30 * visits).astype(int),
            "plan": np.array(["None", "basic", "007"])[(3 * plan).astype(int)],
            "churned": np.where(spend + visits + (plan < 1 / 3) + noise / 5 > 1.4, ">50%", "no"),
        }
        return pl.DataFrame(table)[start:]

    return make


@pytest.fixture(scope="session")
def task_of():
    """Make the task of so many classes, or with none of a number."""
    from tabgraph.data.target import Target
    from tabgraph.data.task import Classification, Regression

    def make(classes):
        make_task = Classification if classes else Regression
        target = Target(name="y", task=make_task.kind, labels=range(classes))
        return make_task(objective="log_loss" if classes else "squared", target=target)

    return make


@pytest.fixture(scope="session")
def planned(tmp_path_factory):
    """Run the plan on a frame in this process, and return what it trained and its summaries."""
    from tabgraph.config import make_settings
    from tabgraph.families import family_of
    from tabgraph.pipeline.steps import InProcess, Table

    def train(frame, *layers):
        settings, run = make_settings(*layers), InProcess(tmp_path_factory.mktemp("plan"))
        return family_of(settings).train(Table(rows=frame.lazy()), settings, run), run.summaries

    return train


@pytest.fixture
def night(capsys, monkeypatch):
    """Run the training flow's own code, with its tasks as plain functions and no Prefect server."""
    import prefect

    from tabgraph.config import make_settings
    from tabgraph.flows import train as flow
    from tabgraph.tasks import release
    from tabgraph.tracking import publishing

    monkeypatch.setattr(prefect.Task, "__call__", lambda task, *given: task.fn(*given))
    monkeypatch.setattr(flow, "final_state", lambda outcome: outcome)
    # MLflow's wrapper has tests of its own, and takes longer than a small model.
    monkeypatch.setattr(
        publishing, "package", lambda _, saved, out: shutil.copytree(saved, out / "data" / "model")
    )
    monkeypatch.setattr(release, "report", lambda job, outcome, *_: outcome)

    def run(*layers, accept_changes=False, force=False):
        return flow.train.fn(make_settings(*layers), accept_changes, force)

    return run


@pytest.fixture(scope="session")
def spawn():
    """Start one of the environment's programs for the length of a block."""

    @contextmanager
    def started(program, *arguments, env=None, **options):
        scripts = Path(sys.executable).parent
        environment = os.environ | {"PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}"}
        process = subprocess.Popen(
            [scripts / program, *map(str, arguments)],
            env=environment | (env or {}),
            text=True,
            start_new_session=True,
            **options,
        )
        with process:
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    return started


@pytest.fixture(scope="session")
def eventually():
    def wait(condition, seconds=240, every=0.2):
        deadline = time.monotonic() + seconds
        while not (found := condition()):
            assert time.monotonic() < deadline, "It never happened."
            time.sleep(every)
        return found

    return wait


@pytest.fixture(scope="session")
def postgres():
    """The URL of a new PostgreSQL server that asks for a password."""
    from tabgraph.runtime.tether import free_port

    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = installed[-1] if installed else shutil.which("initdb")
    if initdb is None:
        pytest.skip("PostgreSQL is not installed.")
    # PostgreSQL refuses to run as root.
    user, port = "nobody" if os.geteuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text("hunter2-secret")
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=reader", "--pwfile=password", "--auth=scram-sha-256", "-N")
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F")
        try:
            yield f"postgresql://reader:hunter2-secret@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture
def s3(monkeypatch, tmp_path):
    """A client of a local S3 server, at which the environment points."""
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    yield boto3.client("s3", endpoint_url=environment["AWS_ENDPOINT_URL"])
    server.stop()
