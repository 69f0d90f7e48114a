"""Where in a task's journey the running code is."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass

from ._engine import Handle


@dataclass(frozen=True)
class Visit:
    thread_id: str
    #: Empty means the thread's open visit.
    key: str = ""
    #: The handle whose ledger holds the visit.
    handle: Handle | None = None
    #: Whether that handle has a budget. It may block.
    budgeted: Callable[[], bool] = bool


#: Set around a recorded node. Decisions made meanwhile are filed under it.
current_visit: ContextVar[Visit | None] = ContextVar("tollhouse_visit", default=None)
