"""MLflow's scoring protocol over HTTP."""

import asyncio
import socket
from dataclasses import dataclass, field

import mlflow
import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from tabgraph.errors import InputError
from tabgraph.serving.batching import Batcher
from tabgraph.serving.champion import Follower
from tabgraph.serving.requests import read_request
from tabgraph.tracking.pyfunc import Served

_SMALL_BYTES, _SMALL_ROWS = 16_384, 64


@dataclass(frozen=True)
class Server:
    follower: Follower
    max_bytes: int
    max_rows: int
    _batcher: Batcher = field(default_factory=Batcher)

    def app(self) -> Starlette:
        routes = [
            Route("/invocations", self._invocations, methods=["POST"]),
            Route("/health", self._health),
            Route("/ping", self._health),
            Route("/version", lambda _: PlainTextResponse(mlflow.__version__)),
        ]
        errors = (InputError, HTTPException, ClientDisconnect, Exception)
        return Starlette(routes=routes, exception_handlers=dict.fromkeys(errors, _refusal))

    def run(self, listener: socket.socket) -> None:
        """Serve until the process is told to stop, and then finish the requests in hand."""
        config = uvicorn.Config(self.app(), log_level="warning", access_log=False)
        uvicorn.Server(config).run([listener])

    async def _health(self, _: Request) -> Response:
        """Healthy whenever it can answer. `problem` says why its version may be out of date."""
        version, problem = self.follower.current.version.number, self.follower.problem
        return JSONResponse({"model_version": version, "problem": problem or None})

    async def _invocations(self, http: Request) -> Response:
        body, loaded = await self._body(http), self.follower.current
        given = (body, http.headers.get("content-type", ""), loaded.model, self.max_rows)
        # Small JSON takes less time to read than to hand to a thread.
        is_quick = len(body) <= _SMALL_BYTES and "json" in given[1]
        request = (
            read_request(*given) if is_quick else await asyncio.to_thread(read_request, *given)
        )
        if request.options or len(request.rows) > _SMALL_ROWS:
            answers = await asyncio.to_thread(
                Served(loaded.model).answers, request.rows, **request.options
            )
        else:
            answers = await self._batcher.predict(loaded.model, request.rows)
        text = f'{{"predictions":{answers.write_json()},"model_version":{loaded.version.number}}}'
        return Response(text, media_type="application/json")

    async def _body(self, http: Request) -> bytes:
        """Refuses by the declared length before reading, and by the true one while reading."""
        size, body = int(http.headers.get("content-length", 0)), bytearray()
        if size <= self.max_bytes:
            async for chunk in http.stream():
                body += chunk
                if (size := len(body)) > self.max_bytes:
                    break
        if size > self.max_bytes:
            raise HTTPException(413, f"A request may have up to {self.max_bytes:,} bytes.")
        return bytes(body)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=2_048)
    # Connections inherit this. Without it, each answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def _refusal(_: Request, error: Exception) -> Response:
    """An error in MLflow's form. What a bug has to say goes to the log alone."""
    status, code, message = 500, "INTERNAL_ERROR", "The request could not be answered."
    if isinstance(error, HTTPException):
        status, code, message = error.status_code, "BAD_REQUEST", error.detail
    elif isinstance(error, InputError):
        status, code, message = 400, "INVALID_PARAMETER_VALUE", str(error)
    return JSONResponse({"error_code": code, "message": message}, status)
