"""`serve`."""

import os
from typing import Annotated

from typer import Option

from tabgraph.cli import options
from tabgraph.cli.printing import output


def serve(
    name: options.RegisteredName,
    *,
    port: Annotated[int, Option(min=0, max=65_535, help="0 takes any free port.")] = 5001,
    host: Annotated[str, Option(help="There is no password: open it with care.")] = "127.0.0.1",
    max_mb: Annotated[float, Option(min=0.001, help="The largest request.")] = 10,
    max_rows: Annotated[int, Option(min=1, help="The most rows in a request.")] = 10_000,
    poll: Annotated[float, Option(min=0.05, help="Seconds between looks at the registry.")] = 5,
) -> None:
    """Answer MLflow's /invocations protocol with the champion, and follow it as it changes."""
    # Requests are small: threads within one would mostly wait for each other.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # MLflow would wait minutes between its own tries, long after the registry is back.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "10")

    from tabgraph.serving.champion import Follower
    from tabgraph.serving.server import Server, listen

    follower = Follower(name)
    with listen(host, port) as listener, follower.following(poll):
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        version = follower.current.version.number
        output.print(f"Serving {name} version {version} at {address}/invocations (Ctrl-C stops it)")
        Server(follower, int(max_mb * 1e6), max_rows).run(listener)
