"""An agent's model and tool calls, as visits and charges in the ledger."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from .. import _budget
from .._client import segment, task_route, utf8
from .._engine import Handle
from .._errors import EngineError, log
from .._visit import Visit
from ._pieces import Reading


class Journey:
    """Where one run is filed: under the visit that it runs inside, or as a task of its own.

    Only `reserve` raises. A ledger that fails costs rows, never the run.
    """

    def __init__(
        self,
        conversation_id: str,
        inside: Visit | None,
        own: Handle,
        has_ledger: bool,
        has_budget: bool,
    ) -> None:
        self._inside, self._own, self._has_budget = inside, own, has_budget
        self.thread_id = inside.thread_id if inside else conversation_id
        #: The recorder or outer agent whose ledger holds the visit.
        self.host = inside.handle if inside else None
        self._ledger = self.host or (own if has_ledger else None)
        #: Whether this run's calls are the task's visits.
        self.leads = has_ledger and not self.host

    @property
    def recorded(self) -> bool:
        return self._ledger is not None

    def budgeted(self) -> bool:
        return self._has_budget or self._host_has_budget()

    def _host_has_budget(self) -> bool:
        return bool(self._inside and self.host and self._inside.budgeted())

    def visit(self, key: str) -> Visit:
        if self._inside and not self.leads:
            return self._inside
        return Visit(self.thread_id, key if self.leads else "", self._ledger, self.budgeted)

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

        def ask() -> Any:
            if self.host and not self.host.shared and self._host_has_budget():
                self.host.process()  # the engine cannot keep a budget that it has not been given
            estimate = _budget.estimate(provider, model, size, files, max_tokens)
            return self._priced("reservations", estimate)

        return _budget.granted(self.thread_id, ask)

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
        if self._ledger:
            with _logged("charges"):
                self._priced(
                    "charges", charge | {"key": self.visit(key).key, "reservation": reservation}
                )

    def _priced(self, route: str, body: object) -> Any:
        """Send it by the agent's own firewall, whose prices come first."""
        apart = self.host and self.host.shared is not self._own.shared  # two engines
        handle = self.host if self.host and apart else self._own
        return handle.request("POST", self._path(route), body, host=self.host)

    def _path(self, route: str) -> str:
        return f"{task_route(self.thread_id)}/{route}"

    def _send(self, method: str, route: str, body: object) -> None:
        if self._ledger:
            with _logged(route.partition("/")[0]):
                self._ledger.request(method, self._path(route), body)


@contextmanager
def _logged(rows: str) -> Iterator[None]:
    try:
        yield
    except (EngineError, ValueError) as error:
        log.warning("a task's %s were not recorded: %s", rows, error)
