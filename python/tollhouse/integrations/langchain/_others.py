"""Charges the model calls that an agent's other middleware and its tools make.

No hook of ours runs around those, so two handlers hear of every LangChain run in the process.
"""

import threading
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers.context import register_configure_hook

from ..._record.bills import Bill
from ..._record.chat_calls import Call, Listener, meter
from ..._record.visit import current_visit
from .._pieces import Size
from .._run import Run


@dataclass
class _Graph:
    """One run of a graph."""

    outer: "_Graph | None"
    #: Set at the first of our hooks, if it is a guarded agent.
    run: Run | None = None
    #: The bills from before that.
    early: list[Bill] = field(default_factory=list)

    def payer(self) -> Run | None:
        return self.run or (self.outer.payer() if self.outer else None)


class _Graphs(BaseCallbackHandler):
    """Knows which graph each of LangChain's runs is in."""

    run_inline = ignore_llm = ignore_chat_model = True

    def __init__(self) -> None:
        self.around: dict[UUID | None, _Graph] = {}
        self._begun: dict[UUID | None, _Graph] = {}

    def on_chain_start(
        self, *_: Any, run_id: UUID, parent_run_id: UUID | None = None, **event: Any
    ) -> None:
        graph = self.around.get(parent_run_id)
        if parent_run_id and any(t.startswith("graph:step:") for t in event.get("tags") or ()):
            graph = self._begun.setdefault(parent_run_id, _Graph(graph))
        if graph:
            self.around[run_id] = graph

    def on_chain_end(self, *_: Any, run_id: UUID, **event: Any) -> None:
        self.around.pop(run_id, None)
        if (graph := self._begun.pop(run_id, None)) and graph.outer:
            graph.outer.early += graph.early

    on_tool_start = on_retriever_start = on_chain_start
    on_chain_error = on_tool_end = on_tool_error = on_chain_end
    on_retriever_end = on_retriever_error = on_chain_end

    def of(self, config: Mapping[str, Any] | None) -> _Graph | None:
        return self.around.get(getattr((config or {}).get("callbacks"), "parent_run_id", None))


class _Charges(Listener):
    raise_error = True  # a refusal must stop the call

    def __init__(self) -> None:
        super().__init__()
        self._graphs: dict[int, _Graph] = {}

    def _graph(self) -> _Graph | None:
        """That of a call which starts here, unless our own hook or a recorder charges it."""
        if meter.get() or current_visit.get():
            return None
        return _graphs.of(var_child_runnable_config.get())

    @property
    def _idle(self) -> bool:
        return not (self.open or self._graph())

    # Its work blocks, so LangChain must take it off the event loop, but only if there is any.
    run_inline = ignore_llm = ignore_chat_model = _idle

    def begin(self, call: Call) -> bool:
        if not (graph := self._graph()):
            return False
        if run := graph.payer():
            call.key = run.tool_visit()
            if run.journey.budgeted():
                bill, size = call.bill, Size(*call.size())
                call.reservation = run.journey.reserve(
                    bill.provider, bill.model, size, call.settings
                )
        self._graphs[id(call)] = graph
        return True

    def end(self, call: Call, bill: Bill | None) -> None:
        graph = self._graphs.pop(id(call))
        with _claiming:
            if not (run := graph.payer()):
                graph.early += [bill] if bill else []
                return
        run.journey.settle(call.key, bill, call.reservation)


_graphs, _claiming = _Graphs(), threading.Lock()


@cache
def listen() -> None:
    for handler in (_graphs, _Charges()):
        register_configure_hook(ContextVar("tollhouse_listener", default=handler), True)


def claim(config: Mapping[str, Any], run: Run) -> None:
    """Have a run pay for all the calls in the graph that `config` is of."""
    if not run.journey.recorded or not (graph := _graphs.of(config)):
        return
    with _claiming:
        graph.run, early, graph.early = graph.run or run, graph.early, []
    for bill in early:
        run.journey.settle("", bill, "")
