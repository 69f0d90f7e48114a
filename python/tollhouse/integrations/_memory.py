"""What an adapter keeps between the runs of its agent."""

import threading
import uuid
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass
class Attempt:
    """One go at running a tool. The action rules count it once, however often it pauses."""

    request_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    #: How many of the framework's stored answers were given to our questions, not the tool's.
    answers: int = 0


@dataclass
class Calls:
    """One conversation's calls that are under way."""

    #: The approval ids of the calls that wait for a person, by the call's id.
    approvals: dict[str, str] = field(default_factory=dict)
    #: The `answers` of the calls whose tool has paused, by the visit's key. The engine keeps
    #: the whole attempt, which only one process may take.
    paused: dict[str, int] = field(default_factory=dict)
    #: The keys of the visits that are open.
    open: set[str] = field(default_factory=set)
    #: The error that will end the task once no visit is open, and the key of its visit.
    failure: tuple[str, str] | None = None
    #: The model's reasoning as it wrote it, by what the filter left of it. A provider that signs
    #: its reasoning may refuse any other words.
    reasoning: dict[str, str] = field(default_factory=dict)


class Newest(Generic[T]):
    """One value for each of the newest conversations."""

    def __init__(self, make: Callable[[], T], limit: int) -> None:
        self._make, self._limit, self._lock = make, limit, threading.Lock()
        self._by_id: OrderedDict[str, T] = OrderedDict()

    def of(self, conversation_id: str) -> T:
        with self._lock:
            if conversation_id not in self._by_id:
                self._by_id[conversation_id] = self._make()
            self._by_id.move_to_end(conversation_id)
            if len(self._by_id) > self._limit:
                self._by_id.popitem(last=False)
            return self._by_id[conversation_id]
