"""Predicting small requests that wait together as one table, at little more than one's cost."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

import polars as pl

from tabgraph.data.values.rules import needs_tally
from tabgraph.model.predictor import Predictor


@dataclass
class _Waiting:
    model: Predictor
    rows: pl.DataFrame
    answer: pl.DataFrame | Exception | None = None


class Batcher:
    """A request waits only while an earlier batch is being predicted, never for company."""

    def __init__(self) -> None:
        self._waiting: list[_Waiting] = []
        self._turn = asyncio.Lock()

    async def predict(self, model: Predictor, rows: pl.DataFrame) -> pl.DataFrame:
        self._waiting.append(own := _Waiting(model, rows))
        async with self._turn:
            if own.answer is None:
                taken, self._waiting = self._waiting, []
                await asyncio.to_thread(_answer_all, taken)
        if isinstance(own.answer, Exception):
            raise own.answer
        assert own.answer is not None
        return own.answer


def _answer_all(requests: list[_Waiting]) -> None:
    """No request changes another's answer: they are joined only if their types are the same."""
    alike = defaultdict(list)
    for request in requests:
        alike[id(request.model), *request.rows.schema.items()].append(request)
    for group in alike.values():
        if len(group) > 1:
            with suppress(Exception):  # Alone, each gets its own answer or its own error.
                _answer_together(group)
        for request in group:
            try:
                if request.answer is None:
                    request.answer = request.model.predict(request.rows)
            except Exception as error:
                request.answer = error


def _answer_together(group: list[_Waiting]) -> None:
    model, rows = group[0].model, pl.concat(request.rows for request in group)
    for name, spelling in model.schema.spellings.items():
        # How an odd number or date is read depends on the others in its column.
        is_text = needs_tally(spelling) and rows.schema.get(name) == pl.String
        if is_text and spelling.read_plain(rows[name]).null_count() > rows[name].null_count():
            return
    answers, start = model.predict(rows), 0
    for request in group:
        request.answer = answers.slice(start, len(request.rows))
        start += len(request.rows)
