"""What an adapter keeps between the runs of its agent."""

import threading
import uuid
from collections import OrderedDict
from dataclasses import dataclass, field

from ._pieces import Replacement


@dataclass
class Attempt:
    """One go at running a tool. The action rules count it once, however often it pauses."""

    request_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    #: How many of the framework's stored answers were given to our questions, not the tool's.
    answers: int = 0


@dataclass
class Memory:
    """What is known of one conversation. It holds no text that was blocked."""

    #: The pieces that were screened, by digest, and what replaces each.
    screened: dict[str, Replacement | None] = field(default_factory=dict)
    #: The approval ids of the calls that wait for a person, by the call's id.
    approvals: dict[str, str] = field(default_factory=dict)
    #: The calls that passed the rules and whose tool then paused, by the visit's key.
    paused: dict[str, Attempt] = field(default_factory=dict)
    #: The keys of the visits that are open.
    open: set[str] = field(default_factory=set)
    #: The error that will end the task once no visit is open.
    failure: str = ""


class Memories:
    """Those of the newest conversations."""

    def __init__(self, limit: int) -> None:
        self._limit, self._lock = limit, threading.Lock()
        self._by_id: OrderedDict[str, Memory] = OrderedDict()

    def of(self, conversation_id: str) -> Memory:
        with self._lock:
            memory = self._by_id.setdefault(conversation_id, Memory())
            self._by_id.move_to_end(conversation_id)
            if len(self._by_id) > self._limit:
                self._by_id.popitem(last=False)
            return memory
