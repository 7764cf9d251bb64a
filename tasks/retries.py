"""What every task has in common: which faults are tried again, and where its lines go."""

import logging
from collections.abc import Callable
from typing import Any

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.logging.handlers import APILogHandler
from prefect.states import State

from tabgraph.runtime.console import run_log, say
from tabgraph.runtime.faults import errors_hidden, is_transient

_RETRY_SECONDS = [5.0, 30.0, 120.0]


class _Said(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


# Prefect takes over the root logger, which would hide what the readers warn of.
logging.getLogger("tabgraph").addHandler(_Said(logging.WARNING))
_to_prefect = APILogHandler()
_to_prefect.addFilter(lambda record: FlowRunContext.get() is not None)
run_log.addHandler(_to_prefect)


def task[**P, R](function: Callable[P, R]) -> Task[P, R]:
    """Make a task that is tried again after a transient fault, and gives Prefect no secret."""
    # Prefect's cache goes by arguments, not by files' contents, so it is off: see `Workspace`.
    return Task(
        errors_hidden()(function),
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(_RETRY_SECONDS),
        retry_delay_seconds=_RETRY_SECONDS,
        retry_condition_fn=_try_again,
    )


def _try_again(task: Any, run: Any, state: State[Any]) -> bool:
    again = is_transient(state.data) and run.run_count <= len(_RETRY_SECONDS)
    if again:
        say(f"{task.name} will be tried again: {state.data}")
    return again
