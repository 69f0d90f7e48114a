"""An agent's model and tool calls, as visits and charges in the ledger."""

from __future__ import annotations

import math
import uuid
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .._client import segment, utf8
from .._engine import Handle
from .._errors import EngineError, log
from .._visit import Visit

if TYPE_CHECKING:  # it needs Pydantic, and the recorder imports this module without
    from ._pieces import Reading

#: Reserved for an answer when the model's settings give no limit.
_OUTPUT_TOKENS = 4096
_BYTES_PER_TOKEN = 3
_TOKENS_PER_FILE = 1600


class BudgetExceeded(RuntimeError):
    """The policy's budget refused a model call, which was not made.

    `code` is "over_budget", "unpriced" or "unavailable".
    """

    def __init__(self, reason: str, code: str, thread_id: str) -> None:
        super().__init__(reason, code, thread_id)
        self.reason, self.code, self.thread_id = reason, code, thread_id

    def __str__(self) -> str:
        return self.reason


class Journey:
    """Where one run is filed: under the visit that it runs inside, or as a task of its own.

    Only `reserve` raises. A ledger that fails costs rows, never the run.
    """

    def __init__(
        self, conversation_id: str, inside: Visit | None, own: Handle, has_ledger: bool
    ) -> None:
        self._inside, self._own = inside, own
        self.thread_id = inside.thread_id if inside else conversation_id
        self._ledger = own if has_ledger else inside.handle if inside else None
        #: Whether this run's calls are the task's visits.
        self.leads = has_ledger and not (inside and inside.handle)

    @property
    def recorded(self) -> bool:
        return self._ledger is not None

    def visit(self, key: str) -> Visit:
        if self._inside and not self.leads:
            return self._inside
        return Visit(self.thread_id, key if self.leads else "", self._ledger)

    def enter(self, phase: str, key: str, *, parallel: bool = False) -> None:
        if self.leads:
            self._send("POST", "entries", {"to_phase": phase, "key": key, "step": int(parallel)})

    def exit(self, key: str, status: str = "", note: str = "") -> None:
        if self.leads:
            self._send("POST", "exits", {"key": key, "status": status, "note": note})

    def close(self, status: str, note: str = "") -> None:
        if self.leads:
            self._send("POST", "close", {"status": status, "note": note})

    def reserve(
        self, provider: str, model: str, readings: Sequence[Reading], max_tokens: object
    ) -> str:
        """Hold the most that a call may cost, or raise."""
        size = sum(len(utf8(reading.text)) for reading in readings)
        files = sum(len(reading.unread) for reading in readings)
        estimate = {
            "provider": provider,
            "model": model,
            "input_tokens": math.ceil(size / _BYTES_PER_TOKEN) + files * _TOKENS_PER_FILE,
            "output_tokens": max_tokens if isinstance(max_tokens, int) else _OUTPUT_TOKENS,
        }
        try:
            grant = self._own.request("POST", self._path("reservations"), estimate)
        except EngineError as error:
            reason = f"the budget could not be checked, so the model was not called: {error}"
            raise BudgetExceeded(reason, "unavailable", self.thread_id) from error
        if not grant["granted"]:
            raise BudgetExceeded(grant["reason"], grant["code"], self.thread_id)
        return str(grant["id"])

    def release(self, reservation: str) -> None:
        if reservation:
            self._send("DELETE", f"reservations/{segment(reservation)}", None)

    def charge(
        self,
        key: str,
        provider: str,
        model: str,
        usage: Mapping[str, Any] | None,
        response_id: str,
        reservation: str,
    ) -> None:
        charge_id = response_id or uuid.uuid4().hex  # so that sending it twice is safe
        charge = {"provider": provider, "model": model, "usage": usage, "id": charge_id}
        self._send(
            "POST", "charges", charge | {"key": self.visit(key).key, "reservation": reservation}
        )

    def _path(self, route: str) -> str:
        return f"/v1/tasks/{segment(self.thread_id)}/{route}"

    def _send(self, method: str, route: str, body: object) -> None:
        if self._ledger:
            try:
                self._ledger.request(method, self._path(route), body)
            except (EngineError, ValueError) as error:
                log.warning("a task's %s were not recorded: %s", route.partition("/")[0], error)
