"""Child servers that end with this process, even if it is killed.

The child waits on a pipe that only its parent writes to, which the system closes with the parent.
"""

import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tabgraph.runtime.environment import collect_garbage_rarely

LOOPBACK = "127.0.0.1"
OWNERS_ONLY = "--http=tabgraph.runtime.doors:OwnersOnly"  # an option of uvicorn
_GRACE_SECONDS = 8
_START_SECONDS = 300


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    log: Path

    def wait_for(self, url: str) -> None:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        deadline = time.monotonic() + _START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), direct.open(url, timeout=5):
                return
            time.sleep(0.1)
        raise ConnectionError(f"The server at {url} did not start: see {self.log}")


@contextmanager
def tethered(command: Sequence[str], environment: Mapping[str, str], log: Path) -> Iterator[Server]:
    """Run `python -m COMMAND` for the length of the block."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("w") as output:
        process = subprocess.Popen(
            # -P: a script in the user's folder must not stand in for a library.
            [sys.executable, "-P", "-m", __name__, *command],
            env={**os.environ, **environment},
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            # Ctrl-C reaches only the parent, which needs its server to record the interruption.
            start_new_session=True,
        )
    try:
        yield Server(process, log)
    finally:
        try:
            process.communicate(timeout=2 * _GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def free_port(preferred: int = 0) -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, preferred))
        except OSError:
            probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


@contextmanager
def reserved_port(preferred: int) -> Iterator[int]:
    """A free port that no other command takes while this one's server is still starting.

    Otherwise that command would go on to use this server. The UDP port of that number is the mark.
    """
    with socket.socket(type=socket.SOCK_DGRAM) as mark:
        try:
            mark.bind((LOOPBACK, port := free_port(preferred)))
        except OSError:
            mark.bind((LOOPBACK, port := free_port()))
        yield port


def _end_with_parent() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGTERM)
    time.sleep(_GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    collect_garbage_rarely()
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
