"""What every adapter shares, so that each only translates its framework's objects."""

import contextlib
import inspect
from collections.abc import Iterable
from typing import Any, ClassVar

from .._engine.client import segment
from .._engine.handles import Handle, checked
from .._engine.workers import off_loop
from .._errors import Refused, log
from .._record.spool import Spool
from .._screen.core import Core
from .._tools import tool_schemas
from ._memory import Calls, Newest
from ._sent import Sent
from ._turns import Turns

_MAX_WINDOW = 1000
_MAX_SENT = 256  # each holds on to the text of a history


class Adapter:
    """A firewall attached to one agent, with sessions of its own.

    A subclass sets the four class variables, and gives each run of its agent a `Run`. A shallow
    copy shares the sessions and lanes of its original.
    """

    firewall: Core

    _framework: ClassVar[str]
    _request_hook: ClassVar[str]
    _tool_hook: ClassVar[str]
    _check_hook: ClassVar[str]

    def __init__(
        self,
        firewall: Core,
        *,
        tools: Iterable[Any] | None = None,
        history_messages: int = 12,
        history_chars: int = 2000,
        log_blocking: bool = False,
        max_conversations: int = 1024,
    ) -> None:
        if max_conversations < 1:
            raise ValueError(f"max_conversations is {max_conversations}: use 1 or more")
        if min(history_messages, history_chars) < 0:
            raise ValueError("history_messages or history_chars is negative: use 0 or more")
        self.firewall = firewall
        self._window = {"messages": min(history_messages, _MAX_WINDOW), "bytes": history_chars}
        self._screener = firewall._adapter_screener(
            max_conversations=max_conversations, background=not log_blocking
        )
        self._turns = Turns(firewall, self._screener, log_blocking)
        has_ledger = self._handle.shared or firewall._spec["ledger"]
        self._spool = Spool(self._handle) if has_ledger else None
        if self._spool:
            self._recording()
        self._calls = Newest(Calls, max_conversations)
        self._sent = Newest(Sent, min(max_conversations, _MAX_SENT))
        tools = list(tools or ())
        self._described = [self._describe_tool(tool) for tool in tools]
        self._parameters = _parameter_names(tools)
        self._inventory_of: tuple[object, dict[str, Any]] = None, {}
        for warning in self._inventory()["warnings"]:
            log.warning("%s", warning)

    @property
    def boundaries(self) -> list[dict[str, Any]]:
        """Where text enters the agent, and what happens to it there."""
        return [dict(boundary) for boundary in self._inventory()["boundaries"]]

    def report(self) -> str:
        """The boundaries as a table."""
        return str(self._inventory()["report"])

    def session(self, conversation_id: str) -> dict[str, Any] | None:
        """A conversation's session, or None. In log mode, call `flush` first."""
        if not conversation_id:
            return None
        try:
            return dict(
                self._handle.request("GET", f"/v1/conversations/{segment(conversation_id)}")
            )
        except Refused as refusal:
            if refusal.code == "no_conversation":
                return None
            raise

    def flush(self, timeout: float | None = None) -> bool:
        """Wait for pending verdicts and their `on_decision` calls. False means time ran out."""
        return self._turns.flush(timeout)

    async def aflush(self, timeout: float | None = None) -> bool:
        """`flush`, off the event loop."""
        return await off_loop(lambda: self.flush(timeout))

    def _recording(self) -> None:
        """Called when the adapter is made, if it has a ledger."""

    @property
    def _handle(self) -> Handle:
        """For the engine's other routes, such as those of tasks."""
        return self._screener.handle

    def _describe_tool(self, tool: Any) -> tuple[str, str]:
        """The name and description of a name, a function, or a framework's tool."""
        if isinstance(tool, str):
            return tool, ""
        name = getattr(tool, "name", None) or getattr(tool, "__name__", None)
        if not isinstance(name, str):
            raise ValueError(f"a {type(tool).__name__} in tools= has no name: give a tool or name")
        description = getattr(tool, "description", None)
        if description is None and inspect.isroutine(tool):
            description = inspect.getdoc(tool)
        return name, str(description or "").strip()

    def _inventory(self) -> dict[str, Any]:
        policy = self.firewall._policy
        if self._inventory_of[0] is not policy:
            body = {
                "name": self._framework,
                "request_hook": self._request_hook,
                "tool_hook": self._tool_hook,
                "tools": [{"name": name, "description": text} for name, text in self._described],
                "parameters": self._parameters,
            }
            inventory = checked(lambda: self._handle.request("POST", "/v1/python/inventory", body))
            self._inventory_of = policy, inventory
        return self._inventory_of[1]


def _parameter_names(tools: Iterable[Any]) -> dict[str, list[str]]:
    names = {}
    for tool in tools:
        # They only sharpen the inventory's warnings, and a bare name has none.
        with contextlib.suppress(Exception):
            for schema in tool_schemas(tool):
                names[schema["name"]] = list(schema["parameters"].get("properties", ()))
    return names
