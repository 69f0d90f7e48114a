"""Takes a tool call to the action rules. The engine holds them, and without it this denies."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from ._client import segment
from ._crossing import Crossing
from ._engine import TIMEOUT
from ._errors import EngineError, log
from ._screener import Screener
from ._status import spell
from ._visit import Visit
from .guard import Decision

if TYPE_CHECKING:
    from .firewall import Firewall

DECLINED = "[A person declined this call, so the tool did not run. Do not try it again.]"
_UNCHECKED = (
    "[Tollhouse could not check this call against its rules, so the tool did not run. "
    "Tell the user that it could not be done for now.]"
)


def _scalar(value: object) -> object:
    return value if isinstance(value, int) else spell(value)


class Rules:
    """The action rules, for one conversation that `screener` screens.

    `settle` waits for that conversation's crossings to reach the engine, and `jsonable` spells
    an argument that JSON has no type for.
    """

    def __init__(
        self,
        firewall: Firewall,
        screener: Screener,
        conversation_id: str,
        settle: Callable[[str], None] | None = None,
        jsonable: Callable[[object], object] = _scalar,
    ) -> None:
        self._firewall, self._screener, self._conversation_id = firewall, screener, conversation_id
        self._settle, self._jsonable = settle, jsonable
        self._policy = firewall._policy
        self._ruled = self._policy.extra.get("actions") or {}

    def apply_to(self, tool: str) -> bool:
        # A shared server may have been given new rules since it was asked for its policy.
        return bool(self._ruled.get(tool) or self._screener.handle.shared)

    def resume(self) -> None:
        """Say that the next request is not the first, in case the engine has forgotten."""
        if self._ruled:
            try:
                self._note("resume")
            except EngineError:
                self._screener.unheard.add(self._conversation_id)

    def _note(self, event: str) -> None:
        path = f"/v1/conversations/{segment(self._conversation_id)}/{event}"
        self._screener.handle.request("POST", path)

    def authorize(
        self, tool: str, args: object, call_id: str, visit: Visit, **fields: object
    ) -> Decision:
        """`fields` are the rest of the route's body."""
        ruled = bool(self._ruled.get(tool))
        boundary = {"name": tool, "kind": "action", "args": args, "tool_call_id": call_id}
        crossing = Crossing("", "request", boundary=boundary)
        try:
            call = {
                "conversation_id": self._conversation_id,
                "tool": tool,
                "args": self._exact(args),
                "thread_id": visit.thread_id,
                "key": visit.key,
                "tool_call_id": call_id,
                **fields,
            }
            if ruled:
                self._catch_up()
            patience = TIMEOUT + 2 * self._policy.timeout
            answer = self._screener.handle.request(
                "POST", "/v1/authorize", call, timeout=patience, host=visit.handle
            )
        except (EngineError, ValueError, RecursionError) as error:
            answer = self._unanswered(crossing, tool, error)
        decision = replace(crossing.decision(answer), cls="", result=None)
        if ruled or decision.action != "pass":
            self._firewall._announce(decision)
        return decision

    def _catch_up(self) -> None:
        if self._settle:
            self._settle(self._conversation_id)
        if self._conversation_id in self._screener.unheard:
            self._note("taint")
            self._screener.unheard.discard(self._conversation_id)

    def _unanswered(self, crossing: Crossing, tool: str, error: Exception) -> dict[str, Any]:
        mode = self._policy.extra.get("settings", {}).get("actions_mode", "block")
        answer = crossing.passed(mode, "The engine could not check the call.")
        answer["unread"] = []
        if self._ruled.get(tool):
            cause = error if isinstance(error, EngineError) else "its arguments are not JSON"
            log.warning("a call to %r could not be checked against its rules: %s", tool, cause)
            answer.update(verdict="block", category="action", cause="outage", rule="unavailable")
            if mode != "log":
                answer.update(action="deny", replacement=_UNCHECKED)
        return answer

    def _exact(self, value: Any) -> Any:
        """Arguments as JSON data, in which an amount is still a number."""
        if hasattr(type(value), "model_dump"):  # a Pydantic model
            value = value.model_dump(by_alias=True)
        if isinstance(value, Mapping):
            return {str(self._jsonable(key)): self._exact(item) for key, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            return [self._exact(item) for item in value]
        if isinstance(value, Decimal | float):
            return float(value) if math.isfinite(value) else str(value)
        return self._jsonable(value)
