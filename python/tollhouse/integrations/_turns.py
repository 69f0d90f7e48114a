"""Takes an adapter's requests to the engine's turn routes, and announces the decisions."""

import contextvars
import hashlib
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from .._engine.client import encode
from .._engine.handles import Handle
from .._engine.workers import Workers
from .._errors import EngineError, Refused, Unanswered
from .._record.outbox import Outbox
from .._screen.core import Core
from .._screen.crossing import Caller, Crossing, decision_of
from .._screen.screener import Screener, patience_for, vote
from . import _late

Json = dict[str, Any]

_MAX_LANE = 1024
_DAY = 86_400.0

_workers = Workers("tollhouse-lane", 1024)


@dataclass
class Exchange:
    route: str
    body: Json
    #: The pieces in the body, and the index of the first in its history.
    pieces: list[Json]
    first: int = 0
    #: The handle whose ledger holds the visit.
    host: Handle | None = None


class Turns:
    def __init__(self, firewall: Core, screener: Screener, log_blocking: bool) -> None:
        self._firewall, self._screener, self._handle = firewall, screener, screener.handle
        self._log_blocking = log_blocking
        #: A shared server cannot call back, so in log mode a conversation's requests queue here.
        self._lanes = Outbox(_workers)
        #: Whether the engine may be judging a definition, which no answer lists as pending.
        self._defining = False
        self._handle.callbacks["decision"] = partial(_decided, weakref.ref(firewall))

    def defer(
        self,
        conversation_id: str,
        classes: Iterable[str],
        job: Callable[[], object],
        in_turn: bool = True,
    ) -> bool:
        """Queue a job if it can change nothing that the agent does, or wait for its turn."""
        if not self._handle.shared or self._log_blocking:
            return False
        modes = set(map(self._firewall.guard.mode_for, classes))
        room = len(self._lanes.backlog(conversation_id)) < _MAX_LANE
        if room and "log" in modes and "block" not in modes:
            context = contextvars.copy_context()
            self._lanes.put(conversation_id, partial(context.run, _late.announcing, job))
            return True
        if in_turn:
            self.settle(conversation_id)
        return False

    def settle(self, conversation_id: str) -> None:
        """Return once the engine has been sent all that a conversation has read."""
        if not _late.is_announcing():
            for receipt in self._lanes.backlog(conversation_id)[-1:]:
                receipt.exception()

    def pausing(self, route: str, conversation_id: str, key: str, tool: str, memo: str = "") -> str:
        """Keep or take a paused call's memo. Without one, the rules count the call again."""
        body = {"conversation_id": conversation_id, "key": key, "tool": tool, "memo": memo}
        try:
            return str(self._handle.request("POST", f"/v1/python/{route}", body).get("memo", ""))
        except EngineError:
            return ""

    def flush(self, timeout: float | None) -> bool:
        if _late.is_announcing():
            raise RuntimeError("flush() in on_decision would wait for itself: call it elsewhere")
        endless = timeout is None or timeout >= threading.TIMEOUT_MAX
        deadline = None if timeout is None or endless else time.monotonic() + timeout
        if not (_late.wait(self, deadline) and self._lanes.flush(_late.left(deadline))):
            return False
        if self._defining:
            self._defining, seconds = False, _late.left(deadline)
            try:
                seconds = _DAY if seconds is None else min(max(seconds, 0.1), _DAY)
                self._handle.request("POST", "/engine/flush", timeout=seconds, retry=False)
            except EngineError as error:
                self._defining = isinstance(error, Unanswered)
        return not self._defining

    def post(self, exchange: Exchange) -> Json:
        """Return the answer. Raises EngineError, or ValueError if the request is at fault."""
        while True:
            try:
                answer = self._ask(exchange)
                break
            except Refused as refusal:
                if refusal.invalid:  # as an outage, a long id would be a way past fail="open"
                    raise ValueError(refusal.message) from None
                if not (refusal.status == 413 and _stand_in(exchange.pieces)):
                    raise
        for made in answer.get("decisions", ()):
            self._announce(exchange, made["piece"], made["decision"])
        return answer

    def _ask(self, exchange: Exchange) -> Json:
        firewall, tiers, handle = self._firewall, self._screener.tiers, self._handle
        body, path = exchange.body, f"/v1/turns/{exchange.route}"
        patience = min(_DAY, patience_for(firewall._policy.timeout) * (1 + len(exchange.pieces)))
        send = partial(handle.request, "POST", path, timeout=patience, host=exchange.host)
        if handle.shared:
            if tiers.classifier and exchange.route != "vouch":
                self._add_votes(exchange)
            return dict(send(body | {"wait": True}))

        call = tiers.enter(Caller(), handle)
        release, headers = partial(tiers.calls.pop, call), {"Tollhouse-Call": call}
        guard = firewall.guard
        if self._log_blocking or "log" not in (guard.mode, *guard.mode_by_class.values()):
            try:
                return dict(send(body | {"wait": True}, headers=headers))
            finally:
                release()
        answer = {}
        pending = _late.Pending(self, call, partial(self._announce, exchange), release)
        try:
            answer = dict(send(body, headers=headers))
        finally:
            pending.expect(answer.get("pending", ()))
        self._defining |= "definitions" in body
        return answer

    def _add_votes(self, exchange: Exchange) -> None:
        """A shared server cannot call back, so it is asked what it would have asked."""
        classifier, body = self._screener.tiers.classifier, exchange.body
        assert classifier
        if exchange.route == "screen":
            rehearsals = [(body, exchange.pieces)]
        else:
            theirs = (p for p in exchange.pieces if p["role"] in ("tool", "outside"))
            named = {"conversation_id": body["conversation_id"]}
            rehearsals = [(named | {"piece": piece}, [piece]) for piece in theirs]
        for rehearsal, pieces in rehearsals:
            rehearsal = rehearsal | {"supports_class": classifier.supports_class}
            for asked in self._handle.request("POST", "/v1/python/questions", rehearsal)[
                "questions"
            ]:
                votes = [vote(classifier, asked["question"], Caller())]
                if asked["piece"] < 0:
                    body.setdefault("definition_votes", {})[str(asked["definition"])] = votes
                else:
                    pieces[asked["piece"] - exchange.first]["votes"] = votes

    def _announce(self, exchange: Exchange, index: int, answer: Json | None) -> None:
        piece = exchange.pieces[index - exchange.first] if index >= 0 else {}
        if answer is None:
            self.unanswered(piece)
        else:
            _tell(self._firewall, answer, piece.get("text", ""))

    def unanswered(self, piece: Json) -> str:
        """Decide on a piece without the engine, and return what replaces it, if anything."""
        firewall, tool = self._firewall, piece.get("tool", "")
        cls = firewall._policy.class_of(tool) if piece["role"] == "tool" else "ingest"
        cls = "request" if piece["role"] in ("user", "agent") else cls
        cls = "reply" if piece["role"] == "reply" else cls
        name = "human turn" if cls == "request" else tool or "message history"
        boundary = {"name": name, "class": cls, "tool_call_id": piece.get("id", "")}
        crossing = Crossing(piece.get("text", ""), cls, boundary=boundary)
        decision = crossing.decision(crossing.unanswered(firewall.guard))
        return firewall._announce(decision).replacement


def _tell(firewall: Core, answer: Json, text: str) -> None:
    firewall._announce(decision_of(answer, text, answer["cls"], answer["boundary"]))


def _decided(firewall: Callable[[], Core | None], late: Json, call: str) -> None:
    if late["piece"] >= 0:
        _late.landed(call, late["piece"], late["decision"])
    elif listening := firewall():
        _late.announcing(partial(_tell, listening, late["decision"], ""))


def _stand_in(pieces: list[Json]) -> bool:
    """Swap the largest pieces for their hashes, which the engine blocks as too large."""
    encoded = [b"" if piece.get("oversize") else encode(piece) for piece in pieces]
    largest = max(map(len, encoded), default=0)
    for piece, data in zip(pieces, encoded, strict=True):
        if len(data) > largest // 2:
            for field in ("files", "args", "description"):
                piece.pop(field, None)
            piece.update(text=hashlib.sha256(data).hexdigest(), oversize=True)
    return largest > 0
