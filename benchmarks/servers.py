"""Servers on this machine, for the length of a block."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

from benchmarks.commands import PROGRAMS
from tabgraph.runtime.tether import free_port


@contextmanager
def served(program: str, *arguments: str) -> Iterator[httpx.Client]:
    """A client of a model server, once that answers."""
    port = free_port()
    command = [PROGRAMS / program, *arguments, "--port", str(port)]
    server = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        transport = httpx.HTTPTransport(retries=9)
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", transport=transport) as client:
            client.get("/ping", timeout=60)
            yield client
    finally:
        for member in [*server.children(recursive=True), server]:
            member.kill()


@contextmanager
def postgres() -> Iterator[str]:
    """The URL of a new PostgreSQL server with its default settings, durability included."""
    programs = Path(shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb")))
    user, port = "nobody" if os.geteuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, user or os.geteuid())

        def run(program: str, *arguments: str) -> None:
            command = [programs.resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=writer", "--auth=trust")
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}")
        try:
            yield f"postgresql://writer@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
