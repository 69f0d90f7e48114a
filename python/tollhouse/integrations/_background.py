"""Log mode: the payload goes on at once, and its verdict lands later."""

import contextlib
import hashlib
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from .._client import utf8
from .._crossing import Crossing
from .._engine import TIMEOUT, engines
from .._errors import EngineError, log
from .._process import Process
from .._screener import Screener
from .._workers import after_fork, callbacks
from ..firewall import Firewall

_MAX_LANE = 1024
_MAX_CHARS = 128 << 20

_in_on_decision = threading.local()


@dataclass(eq=False)
class _Pending:
    crossing: Crossing
    #: Keeps the handle alive until the verdict lands, even if its adapter is dropped.
    owner: "Background"
    process: Process | None = None
    landed: threading.Event = field(default_factory=threading.Event)


class _Everything:
    """All that is pending in this process."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.queues: dict[tuple[str, ...], deque[_Pending]] = {}
        self.chars = 0

    def add(self, key: tuple[str, ...], pending: _Pending) -> int:
        """Return how many were ahead of it."""
        with self.lock:
            queue = self.queues.setdefault(key, deque())
            queue.append(pending)
            self.chars += len(pending.crossing.payload)
            return len(queue) - 1

    def take(
        self, key: tuple[str, ...], which: _Pending | None = None
    ) -> tuple[_Pending | None, _Pending | None]:
        """Remove one, by default the oldest. Return it if it was there, and the oldest left."""
        with self.lock:
            queue = self.queues.get(key)
            if not queue or (which and which not in queue):
                return None, None
            which = which or queue[0]
            queue.remove(which)
            self.chars -= len(which.crossing.payload)
            if not queue:
                del self.queues[key]
            return which, queue[0] if queue else None

    def items(self) -> list[tuple[tuple[str, ...], _Pending]]:
        with self.lock:
            return [(key, pending) for key, queue in self.queues.items() for pending in queue]

    def finish(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        if late := sum(not _wait(pending, deadline) for _, pending in self.items()):
            log.warning("%d verdicts were still pending at exit: call flush() earlier", late)


_everything = _Everything()
after_fork(_everything.reset)
engines.before_exit.append(_everything.finish)


def _wait(pending: _Pending, deadline: float) -> bool:
    return pending.landed.wait(None if math.isinf(deadline) else deadline - time.monotonic())


class Background:
    """One adapter's late verdicts."""

    def __init__(self, firewall: Firewall, screener: Screener) -> None:
        self._firewall, self._screener = firewall, screener

    def submit(self, crossing: Crossing) -> dict[str, Any]:
        """Hand a crossing over, and return an answer that passes it."""
        raise NotImplementedError

    def flush(self, timeout: float | None) -> bool:
        if getattr(_in_on_decision, "active", False):
            raise RuntimeError("flush() in on_decision would wait for itself: call it elsewhere")
        return self._flush(time.monotonic() + (math.inf if timeout is None else timeout))

    def _flush(self, deadline: float) -> bool:
        return all(_wait(p, deadline) for _, p in _everything.items() if p.owner is self)

    def settle(self, conversation_id: str) -> None:
        """Return once the engine has seen all that has crossed in a conversation."""

    def _answer(self, crossing: Crossing, **fields: object) -> tuple[dict[str, Any], bool]:
        firewall = self._firewall
        return self._screener.answer(crossing, firewall.guard, firewall._policy.timeout, **fields)

    def _land(self, pending: _Pending, answer: Callable[[], dict[str, Any]]) -> None:
        _in_on_decision.active = True
        try:
            self._firewall._announce(pending.crossing.decision(answer()))
        except BaseException as error:
            log.error("a verdict in log mode was lost to %s", type(error).__name__)
        finally:
            _in_on_decision.active = False
            pending.landed.set()


class EngineLanes(Background):
    """The private engine keeps the lanes, and calls back with each verdict."""

    def __init__(self, firewall: Firewall, screener: Screener) -> None:
        super().__init__(firewall, screener)
        screener.handle.callbacks["decision"] = partial(self._decided, screener.handle.name)

    def submit(self, crossing: Crossing) -> dict[str, Any]:
        handle, boundary = self._screener.handle, crossing.body.get("boundary", {})
        key = _key(handle.name, hashlib.sha256(utf8(crossing.payload)).hexdigest()[:16], boundary)
        pending = _Pending(crossing, self)
        _everything.add(key, pending)
        try:
            answer, heard = self._answer(crossing, background=True)
        except BaseException:
            _everything.take(key, pending)
            raise
        if heard and answer["verdict"] != "block":
            pending.process = engines.process
            if pending.process:
                pending.process.mourners.add(_mourn)
                if pending.process.ended.is_set():
                    _mourn()
        elif _everything.take(key, pending)[0]:  # an outage, or a payload too large to send
            self._land(pending, lambda: answer)
        return answer

    @staticmethod
    def _decided(handle: str, answer: dict[str, Any], call: str) -> None:
        # A decision names its payload by hash. Crossings with the same key are interchangeable.
        key = _key(handle, answer["session"]["recent"][-1]["h"], answer["boundary"])
        if pending := _everything.take(key)[0]:
            pending.owner._land(pending, lambda: answer)

    def _flush(self, deadline: float) -> bool:
        mine = [pending for _, pending in _everything.items() if pending.owner is self]
        if not mine and not engines.process:
            return True
        # Only the engine knows which of two equal crossings is still pending.
        with contextlib.suppress(EngineError):
            while not self._engine_flushed(min(TIMEOUT, max(0, deadline - time.monotonic()))):
                if time.monotonic() >= deadline:
                    return False
        return all(_wait(pending, deadline) for pending in mine)

    def _engine_flushed(self, seconds: float) -> bool:
        body = {"seconds": max(seconds, 0.001)}
        answer = self._screener.handle.request("POST", "/engine/flush", body, timeout=seconds + 5)
        return bool(answer["flushed"])


def _key(handle: str, digest: str, boundary: dict[str, Any]) -> tuple[str, ...]:
    # Only ASCII is sure to come back from the engine as it was sent.
    names = boundary.get("name", "") + " " + boundary.get("tool_call_id", "")
    return handle, digest, names.encode("ascii", "ignore").decode()


def _mourn() -> None:
    """Report as outages the verdicts that died with an engine."""
    for key, pending in _everything.items():
        if pending.process and pending.process.ended.is_set() and _everything.take(key, pending)[0]:
            owner = pending.owner
            owner._land(pending, partial(pending.crossing.unanswered, owner._firewall.guard))


class ClientLanes(Background):
    """A shared server cannot call back, so each conversation's crossings queue here."""

    def submit(self, crossing: Crossing) -> dict[str, Any]:
        key = self._screener.handle.name, crossing.conversation_id
        pending = _Pending(crossing, self)
        if len(_everything.queues.get(key, ())) >= _MAX_LANE or _everything.chars > _MAX_CHARS:
            skipped = {"unread": ["the whole payload"], "votes": [{"verdict": "review"}]}
            log.warning("text was not screened: too many verdicts were waiting in log mode")
            self._land(pending, lambda: self._answer(crossing, payload="", **skipped)[0])
        elif _everything.add(key, pending) == 0:
            callbacks.start(partial(self._drain, key, pending))
        return crossing.passed("log", "Judged in the background.") | {"unread": [*crossing.unread]}

    def _drain(self, key: tuple[str, ...], pending: _Pending | None) -> None:
        while pending:
            self._land(pending, partial(self._verdict, pending.crossing))
            _, pending = _everything.take(key)

    def _verdict(self, crossing: Crossing) -> dict[str, Any]:
        return self._answer(crossing)[0]

    def settle(self, conversation_id: str) -> None:
        with _everything.lock:
            lane = list(_everything.queues.get((self._screener.handle.name, conversation_id), ()))
        if lane and not getattr(_in_on_decision, "active", False):
            lane[-1].landed.wait()
