"""Records each task's journey through a pipeline, and reads it back."""

import os
import sqlite3
import uuid
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from . import _shared
from ._client import encode, segment
from ._engine import Handle, engines, ledger_address
from ._errors import BudgetExceeded, EngineError, Refused
from ._outbox import Outbox, Receipt
from ._status import spell
from .config import dump, load_config, to_policy
from .models import AgentConfig

__all__ = ["BudgetExceeded", "TransitionRecorder", "read_transitions"]

Graph = TypeVar("Graph")

_COLUMNS = (
    "transition_id",
    "thread_id",
    "from_phase",
    "to_phase",
    "entered_at",
    "exited_at",
    "status",
    "note",
)
_SELECT = (
    f"SELECT {', '.join(_COLUMNS)} FROM task_transitions "
    "WHERE thread_id = ? ORDER BY entered_at, transition_id"
)
# For the calls that have an answer to give. It outlasts the engine's own wait for a store.
_ANSWER_SECONDS = 10.0


def read_transitions(conn: sqlite3.Connection, thread_id: str) -> list[dict[str, object]]:
    """Return a task's visits, oldest first. A fresh or unreadable database gives none."""
    try:
        cursor = conn.execute(_SELECT, (spell(thread_id),))
        cursor.row_factory = None
        return [dict(zip(_COLUMNS, row, strict=True)) for row in cursor.fetchall()]
    except (sqlite3.Error, UnicodeError):
        return []


class TransitionRecorder:
    """Writes journeys to a ledger. Threads, tasks and forks may share it.

    `db_path` is a SQLite path, ":memory:" or a postgres:// URL. Left out, it is the ledger
    of the server at TOLLHOUSE_URL, or else tollhouse.db. `policy` supplies prices and a budget.
    Settings that cannot work raise ValueError here; after that, trouble is only logged.
    """

    def __init__(
        self,
        db_path: str | os.PathLike[str] | None = None,
        *,
        policy: AgentConfig | str | os.PathLike[str] | None = None,
    ) -> None:
        if db_path is None and not engines.shared():
            db_path = "tollhouse.db"
        self._ledger = ledger_address(db_path)
        self._handle = Handle({"ledger": self._ledger})
        self._outbox = Outbox()
        #: None until a shared server has said whether it has a budget.
        self._budgeted: bool | None = None if self._handle.shared else False
        if policy is not None:
            self._adopt(policy)

    def _adopt(self, policy: AgentConfig | str | os.PathLike[str]) -> None:
        if isinstance(policy, AgentConfig):
            text = dump(to_policy(policy, {}))
            self._budgeted = bool(policy.extra.get("budget"))
        else:
            # Only the engine reads YAML. Until it has, a file that may hold a budget does.
            data = Path(policy).read_bytes()
            wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
            text = data.decode("utf-16" if wide else "utf-8-sig", "replace")
            self._budgeted = "budget" in text
        spec = self._handle.spec = {"ledger": self._ledger, "policy": text}

        def check() -> None:
            config = policy if isinstance(policy, AgentConfig) else load_config(policy)
            if self._handle.shared:
                in_force = _shared.agree(self._handle, config, {})
            else:  # without the ledger, whose troubles are not errors
                in_force = Handle().define(spec | {"ledger": ""})["policy"]
            self._budgeted = bool(in_force.get("budget"))

        try:
            self._ask("", check)
        except EngineError as error:
            self._outbox.warn(f"the recorder's policy could not be checked: {error}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def instrument(self, graph: Graph) -> Graph:
        """Return a copy of a compiled LangGraph that records each run, node by node."""
        try:
            from ._graph import instrument
        except ImportError as error:
            raise ImportError(f"{error}: pip install --upgrade langgraph") from error
        return instrument(graph, self)

    def record_entry(
        self,
        *,
        thread_id: str,
        to_phase: str,
        status: str | None = None,
        note: str | None = None,
        key: str | None = None,
        parent: str | None = None,
    ) -> None:
        """Open a visit.

        Without a key, entering another phase closes the open visit, and entering the same one
        does nothing. A visit with a key stays open until its exit, and is recorded once.
        """
        if to_phase:
            move = {"to_phase": to_phase, "status": status, "note": note}
            self._outbox.wait(self._move(thread_id, "entries", key=key, parent=parent, **move))

    def record_exit(
        self,
        *,
        thread_id: str,
        key: str | None = None,
        status: str | None = None,
        note: str | None = None,
    ) -> None:
        """Close one visit. The status WAITING pauses it until it is entered again."""
        self._outbox.wait(self._move(thread_id, "exits", key=key, status=status, note=note))

    def close_terminal(
        self, *, thread_id: str, status: str | None = None, note: str | None = None
    ) -> None:
        """Close a task's open visits. A status or note that is given replaces theirs."""
        self._outbox.wait(self._move(thread_id, "close", status=status, note=note))

    def record_charge(
        self,
        *,
        thread_id: str,
        cost_usd: float | None = None,
        provider: str | None = None,
        model: str | None = None,
        usage: Mapping[str, Any] | None = None,
        id: str | None = None,
        key: str | None = None,
    ) -> None:
        """Charge a visit, by default the open one, with a cost or a provider's usage object.

        Charges with the same id count once.
        """
        call = {"provider": provider, "model": model, "usage": usage, "cost_usd": cost_usd}
        self._outbox.wait(self._charge(thread_id, id, key=key, **call))

    def transitions(self, thread_id: str) -> list[dict[str, object]]:
        """What `read_transitions` returns, from any kind of ledger."""
        visits = (self.task(thread_id) or {}).get("transitions", ())
        return [{column: visit[column] for column in _COLUMNS} for visit in visits]

    def task(self, thread_id: str) -> dict[str, Any] | None:
        """A whole journey as GET /v1/tasks/{thread_id} gives it, or None if it cannot be read."""
        if not (name := spell(thread_id)):
            return None
        try:
            task: dict[str, Any] = self._ask(name, partial(self._read, name))
        except EngineError as error:
            if not (isinstance(error, Refused) and error.code == "no_task"):
                self._outbox.warn(f"a journey could not be read: {error}")
            return None
        return task

    def close(self) -> None:
        """Write what is queued and let go of the ledger. Recording again reopens it."""
        try:
            if not self._outbox.flush(_ANSWER_SECONDS):
                raise EngineError("the engine is not answering")
            self._ask("", self._handle.close)
        except EngineError as error:
            self._outbox.warn(f"the recorder closed with records unwritten: {error}")

    def _read(self, thread_id: str) -> Any:
        task = self._handle.request("GET", _route(thread_id))
        while after := task["next"]:
            page = self._handle.request("GET", f"{_route(thread_id)}?after={after}")
            for part in ("transitions", "decisions", "charges"):
                task[part] += page[part]
            task["next"], task["truncated"] = page["next"], task["truncated"] or page["truncated"]
        return task

    def _ask(self, thread_id: str, job: Callable[[], object]) -> Any:
        receipt = self._outbox.put(thread_id, job)
        try:
            return receipt.result(_ANSWER_SECONDS)
        except TimeoutError:
            raise EngineError(f"the engine gave no answer within {_ANSWER_SECONDS:g} s") from None

    def _move(self, thread_id: object, route: str, **fields: object) -> Receipt:
        """Queue a change to a journey, stamped now so that a queue does not shift its time."""
        return self._write(thread_id, "POST", route, fields | {"at": datetime.now(UTC).isoformat()})

    def _charge(self, thread_id: object, charge_id: object, **fields: object) -> Receipt:
        # With an id, a charge that is sent again after a crash still counts once.
        return self._write(thread_id, "POST", "charges", fields | {"id": charge_id or uuid.uuid4()})

    def _release(self, thread_id: str, reservation: str) -> Receipt:
        return self._write(thread_id, "DELETE", f"reservations/{segment(reservation)}", {})

    def _write(self, thread_id: object, method: str, route: str, fields: dict[str, Any]) -> Receipt:
        receipt = Receipt()
        try:
            if name := spell(thread_id):
                body = encode({k: _plain(k, v) for k, v in fields.items() if v is not None})
                send = partial(self._handle.request, method, f"{_route(name)}/{route}", body)
                receipt = self._outbox.put(name, send)
            else:
                receipt.set_result(None)
        except Exception as error:
            receipt.set_exception(ValueError(f"a value in it raised {type(error).__name__}"))
        receipt.add_done_callback(self._report)
        return receipt

    def _report(self, receipt: Receipt) -> None:
        if error := receipt.exception():
            self._outbox.warn(f"a record was not written to the ledger: {error}")

    def _has_budget(self) -> bool:
        """A shared server that has never answered is taken to have none, and is asked again."""
        if self._budgeted is None:
            self._outbox.wait(self._outbox.put("", self._learn_budget))
        return bool(self._budgeted)

    def _learn_budget(self) -> None:
        if self._budgeted is None:
            self._budgeted = bool(self._handle.request("GET", "/v1/policy")["policy"].get("budget"))

    def _reserve(self, thread_id: str, estimate: Mapping[str, object]) -> Any:
        route = f"{_route(thread_id)}/reservations"
        return self._ask(thread_id, partial(self._handle.request, "POST", route, estimate))


def _route(thread_id: str) -> str:
    return f"/v1/tasks/{segment(thread_id)}"


def _plain(field: str, value: Any) -> object:
    if field == "usage":
        return value.model_dump(mode="json") if hasattr(value, "model_dump") else dict(value)
    if field == "cost_usd":
        return float(value)
    return value if field == "step" else spell(value)
