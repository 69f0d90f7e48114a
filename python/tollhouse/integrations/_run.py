"""One run of an agent, as every framework's adapter sees it.

All of it blocks. An async adapter calls it off the event loop.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict
from typing import Any

from .._record.tags import tags_in
from .._record.visit import Visit, current_visit
from .._screen.rules import Rules
from ..guard import Decision
from ._base import Adapter
from ._journey import Journey
from ._memory import Attempt
from ._pieces import jsonable
from ._screening import Screening

_calling: ContextVar[Visit | None] = ContextVar("tollhouse_tool_call", default=None)


class _TurnRules(Rules):
    jsonable = staticmethod(jsonable)
    route = "/v1/turns/call"


class Run:
    """`delegated` says that a tool started the run, so that a model wrote its prompt."""

    def __init__(
        self,
        adapter: Adapter,
        conversation_id: str,
        delegated: bool,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        firewall, self._turns = adapter.firewall, adapter._turns
        self.conversation_id, self.calls = conversation_id, adapter._calls.of(conversation_id)
        inside = current_visit.get() or _calling.get()

        def capped() -> bool:
            return bool(firewall._policy.extra.get("budget"))

        self.journey = Journey(
            conversation_id, inside, adapter._handle, adapter._spool, capped, tags_in(metadata)
        )
        self.rules = _TurnRules(
            lambda: firewall._policy, adapter._screener, conversation_id, firewall._announce
        )
        delegated = delegated or _calling.get() is not None
        self.screen = Screening(adapter, conversation_id, self.journey, self.rules, delegated)
        self._attempts: dict[str, Attempt] = {}
        #: The calls that the rules have refused in this run, by id.
        self.refused: set[str] = set()

    @contextmanager
    def calling(self, key: str) -> Iterator[None]:
        """Mark a tool as running, for any agent that it calls."""
        token = _calling.set(self.journey.visit(key))
        try:
            yield
        finally:
            _calling.reset(token)

    def tool_visit(self) -> str:
        """The key of the visit of the tool that is running, if one is."""
        return visit.key if (visit := _calling.get()) else ""

    def attempt(self, key: str, tool: str, may_have_paused: bool) -> Attempt:
        """Begin a tool call, or go on with the one that paused, in this process or another."""
        asks = key in self.calls.paused or (may_have_paused and self.rules.of(tool))
        attempt = Attempt(answers=self.calls.paused.pop(key, 0))
        if asks and (memo := self._turns.pausing("unpause", self.conversation_id, key, tool)):
            attempt = Attempt(**json.loads(memo))
        self._attempts[key] = attempt
        return attempt

    def authorize(
        self, tool: str, args: object, call_id: str, key: str, approval: str, can_ask: bool
    ) -> Decision:
        """Hold the call's `attempt` to the rules. An attempt that has passed passes again."""
        if self.rules.of(tool):
            self._turns.settle(self.conversation_id)
        return self.rules.authorize(
            tool,
            args,
            call_id,
            self.journey.visit(key),
            request_id=self._attempts[key].request_id,
            approval=approval,
            unattended=not can_ask,
        )

    def decline(self, tool: str, call_id: str, key: str, approval: str) -> None:
        """Record that a person said no to the ask that has this approval id."""
        visit = self.journey.visit(key)
        self.rules.authorize(tool, {}, call_id, visit, approval=approval, rejected=True)

    def pause(self, key: str, tool: str) -> None:
        """Note that a call waits for a person, after which its tool runs again from the top."""
        if attempt := self._attempts.pop(key, None):
            self.calls.paused[key] = attempt.answers
            memo = json.dumps(asdict(attempt))
            self._turns.pausing("pause", self.conversation_id, key, tool, memo)

    def enter(self, phase: str, key: str, *, parallel: bool = False) -> None:
        if self.journey.leads and key not in self.calls.open:
            self.calls.open.add(key)
            self.calls.failure = None
            self.journey.enter(phase, key, parallel=parallel)

    def exit(self, key: str, status: str = "", note: str = "") -> None:
        if key in self.calls.open:
            self.calls.open.discard(key)
            self.journey.exit(key, status, note)
