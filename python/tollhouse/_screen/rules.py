"""Takes a tool call to the action rules. The engine holds them, and without it this denies."""

import contextlib
import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

from .._engine.client import segment
from .._engine.handles import TIMEOUT
from .._errors import EngineError, log
from .._record.visit import Visit
from .._status import spell
from ..guard import Decision
from ..models import AgentConfig
from .crossing import Crossing
from .screener import Screener

UNCHECKED = (
    "[Tollhouse could not check this call against its rules, so the tool did not run. "
    "Tell the user that it could not be done for now.]"
)
_LONGEST_REVIEW = 3600


def _scalar(value: object) -> object:
    return value if isinstance(value, int) else spell(value)


def _working_folder() -> str:
    """Where a tool's relative paths start from. The engine's own may be another."""
    with contextlib.suppress(OSError):  # it may have been removed
        return os.getcwd()
    return ""


def _fits(pattern: str, tool: str) -> bool:
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), tool, re.DOTALL))


def _entry(by_tool: Mapping[str, Any], tool: str) -> Any:
    if tool not in by_tool:
        tool = max((key for key in by_tool if "*" in key and _fits(key, tool)), key=len, default="")
    return by_tool.get(tool)


class Rules:
    """The action rules, for one conversation that `screener` screens."""

    #: Spells an argument that JSON has no type for.
    jsonable: Callable[[object], object] = staticmethod(_scalar)
    route = "/v1/authorize"

    def __init__(
        self,
        policy: Callable[[], AgentConfig],
        screener: Screener,
        conversation_id: str,
        announce: Callable[[Decision], object],
    ) -> None:
        self._policy, self._screener, self._conversation_id = policy, screener, conversation_id
        self._announce = announce

    @property
    def written(self) -> Mapping[str, Any]:
        return self._policy().extra.get("actions") or {}

    def of(self, tool: str) -> Mapping[str, Any]:
        """A tool's rules, as far as they must be known while the engine is down."""
        return _entry(self.written, tool) or {}

    def takes_secrets(self, tool: str) -> bool:
        """Whether `leaks.allow` lets a tool's arguments hold a credential."""
        allowed = self._policy().extra.get("leaks", {}).get("allow") or {}
        return "args" in (_entry(allowed, tool) or ())

    def before(self, cls: str) -> None:
        """Before a text is screened. A new engine would take any request for the first."""
        if cls == "request" and self.written and self._conversation_id in self._screener.met:
            self._screener.unheard.setdefault(self._conversation_id, "resume")
            with contextlib.suppress(EngineError):
                self._catch_up()

    def after(self, heard: bool) -> None:
        """After a text has gone on towards the model, whether or not the engine `heard` of it."""
        self._screener.met.add(self._conversation_id)
        if self.written and not heard:
            self._screener.unheard[self._conversation_id] = "taint"

    def _note(self, event: str) -> None:
        path = f"/v1/conversations/{segment(self._conversation_id)}/{event}"
        self._screener.handle.request("POST", path)

    def _catch_up(self) -> None:
        if event := self._screener.unheard.get(self._conversation_id):
            self._note(event)
            self._screener.unheard.pop(self._conversation_id, None)

    def authorize(
        self, tool: str, args: object, call_id: str, visit: Visit, **fields: object
    ) -> Decision:
        """`fields` are the rest of the route's body."""
        rules = self.of(tool)
        boundary = {"name": tool, "kind": "action", "args": args, "tool_call_id": call_id}
        crossing = Crossing("", "request", boundary=boundary)
        try:
            call = {
                "conversation_id": self._conversation_id,
                "tool": tool,
                "args": self._exact(args),
                "dir": _working_folder(),
                "thread_id": visit.thread_id,
                "key": visit.key,
                "tool_call_id": call_id,
                **fields,
            }
            self._catch_up()
            inbox = self._policy().extra.get("review", {}).get("approvals") == "inbox"
            patience = TIMEOUT + 2 * self._policy().timeout + _LONGEST_REVIEW * inbox
            answer = self._screener.handle.request(
                "POST", self.route, call, timeout=patience, host=visit.handle
            )
        except (EngineError, ValueError, RecursionError) as error:
            answer = self._unanswered(crossing, tool, error)
            if rules and visit.spool:
                visit.spool.lose(visit.thread_id)
        decision = replace(crossing.decision(answer), cls="", result=None)
        if rules or decision.action != "pass":
            self._announce(decision)
        return decision

    def _unanswered(self, crossing: Crossing, tool: str, error: Exception) -> dict[str, Any]:
        rules, settings = self.of(tool), self._policy().extra.get("settings", {})
        mode = rules.get("mode") or settings.get("actions_mode", "block")
        answer = crossing.passed(mode, "The engine could not check the call.")
        answer["unread"] = []
        if rules:
            cause = error if isinstance(error, EngineError) else "its arguments are not JSON"
            log.warning("a call to %r could not be checked against its rules: %s", tool, cause)
            answer.update(verdict="block", category="action", cause="outage", rule="unavailable")
            if mode != "log":
                answer.update(action="deny", replacement=UNCHECKED)
        return answer

    def _exact(self, value: Any) -> Any:
        """Arguments as JSON data, in which an amount is still a number."""
        if hasattr(type(value), "model_dump"):  # a Pydantic model
            value = value.model_dump(by_alias=True)
        if isinstance(value, Mapping):
            return {str(self.jsonable(key)): self._exact(item) for key, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            return [self._exact(item) for item in value]
        if isinstance(value, Decimal | float):
            return float(value) if math.isfinite(value) else str(value)
        return self.jsonable(value)
