"""An agent's model and tool calls, as visits and charges in the ledger."""

from collections.abc import Callable, Mapping
from typing import Any

from .._engine.client import encode, segment, task_route
from .._engine.handles import Handle
from .._errors import log
from .._record.bills import Bill, estimate, granted
from .._record.spool import Record, Spool, now
from .._record.visit import Visit
from ._pieces import Size

_REACH_SECONDS = 10


class Journey:
    """Where one run is filed: under the visit that it runs inside, or as a task of its own.

    Only `reserve` raises. Rows wait for a ledger that is away, and the run does not.
    """

    def __init__(
        self,
        conversation_id: str,
        inside: Visit | None,
        own: Handle,
        spool: Spool | None,
        has_budget: Callable[[], bool],
        tags: dict[str, str] | None,
    ) -> None:
        self._tags = {"tags": tags} if tags else {}
        self._inside, self._own, self._has_budget = inside, own, has_budget
        self.thread_id = inside.thread_id if inside else conversation_id
        #: The recorder or outer agent whose ledger holds the visit.
        self.host = inside.handle if inside else None
        self._spool = (inside and inside.spool) or spool
        #: Whether this run's calls are the task's visits.
        self.leads = spool is not None and not self.host

    @property
    def recorded(self) -> bool:
        return self._spool is not None

    def budgeted(self) -> bool:
        return self._has_budget() or self._host_has_budget()

    def _host_has_budget(self) -> bool:
        return bool(self._inside and self.host and self._inside.budgeted())

    def visit(self, key: str) -> Visit:
        if self._inside and not self.leads:
            return self._inside
        return Visit(self.thread_id, key if self.leads else "", self._spool, self.budgeted)

    def enter(self, phase: str, key: str, *, parallel: bool = False) -> None:
        if self.leads:
            self._post(
                "entries", {"to_phase": phase, "key": key, "step": int(parallel)} | self._tags
            )

    def exit(self, key: str, status: str = "", note: str = "") -> None:
        if self.leads:
            self._post("exits", {"key": key, "status": status, "note": note})

    def close(self, status: str, note: str = "", key: str = "") -> None:
        """`key` names the visit that failed."""
        if self.leads:
            self._post("close", {"status": status, "note": note, "key": key})

    def reserve(self, provider: str, model: str, size: Size, settings: Mapping[str, Any]) -> str:
        """Hold the most that a call may cost, or raise."""

        def ask() -> Any:
            if self.host and not self.host.shared and self._host_has_budget():
                self.host.process()  # the engine cannot keep a budget that it has not been given
            if self._spool:
                self._spool.reach(_REACH_SECONDS)  # what was spent counts first
            route = f"{task_route(self.thread_id)}/reservations"
            most = estimate(provider, model, size.text_bytes, size.files, settings) | self._tags
            return self._pricer().request("POST", route, most, host=self.host)

        return granted(self.thread_id, ask)

    def settle(self, key: str, bill: Bill | None, reservation: str) -> None:
        """Charge a call, or give its reservation back if it has no bill."""
        if bill:
            charge = bill.charge(reservation) | {"key": self.visit(key).key} | self._tags
            self._post("charges", charge, self._pricer())
        elif reservation and self._spool:
            route = f"reservations/{segment(reservation)}"
            self._spool.send(Record(self.thread_id, "DELETE", route, b""))

    def lose(self) -> None:
        """Leave a gap for a decision that was made without the engine."""
        if self._spool:
            self._spool.lose(self.thread_id)

    def _pricer(self) -> Handle:
        """The agent's own firewall, whose prices come first, unless it is on another engine."""
        return self.host if self.host and self.host.shared is not self._own.shared else self._own

    def _post(self, route: str, fields: dict[str, Any], via: Handle | None = None) -> None:
        if not self._spool:
            return
        try:
            body = encode(fields | {"at": now()})
        except (TypeError, ValueError) as error:
            log.warning("a task's %s were not recorded: %s", route, type(error).__name__)
            return self.lose()
        self._spool.send(Record(self.thread_id, "POST", route, body, via, via and self.host))
