"""What compacting a history cost, which no hook of a run that does not stream is told."""

from collections.abc import Sequence
from copy import copy
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.usage import RequestUsage

from ..._record.bills import Bill
from .._pieces import jsonable
from ._meter import bill_of


class Compaction:
    """One that has begun."""

    def __init__(self, ctx: RunContext[Any], provider: str, model: str) -> None:
        self._total, self._before = ctx.usage, copy(ctx.usage)
        self._known, self._model = _summaries(ctx.messages), (provider, model)
        _under_way.add(self)

    def end(self, messages: Sequence[ModelMessage]) -> Bill | None:
        """Return its bill, if it called a model."""
        _under_way.discard(self)
        for summary in _summaries(messages):
            if summary not in self._known and summary.usage.has_values():
                return bill_of(summary, *self._model)
        # A capability wrote the summary, with a model that only it knows, and may have priced it.
        used = self._total - self._before
        if not (used.input_tokens or used.output_tokens or used.cost):
            return None
        return Bill(*self._model, jsonable(used), cost_usd=float(used.cost) if used.cost else None)

    def leave_out(self, total: object, usage: RequestUsage) -> None:
        if total is self._total:
            self._before.incr(usage)


def charged(ctx: RunContext[Any], usage: RequestUsage) -> None:
    """Runs may share a total, and what one is charged is no part of another's compaction."""
    for each in _under_way.copy():
        each.leave_out(ctx.usage, usage)


_under_way: set[Compaction] = set()


def _summaries(messages: Sequence[ModelMessage]) -> list[ModelResponse]:
    responses = (message for message in messages if isinstance(message, ModelResponse))
    return [r for r in responses if any(part.part_kind == "compaction" for part in r.parts)]
