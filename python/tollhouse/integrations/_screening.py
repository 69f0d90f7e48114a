"""One conversation's history, results and replies, on their way past the engine.

All of it blocks. An async adapter calls it off the event loop.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from .._engine.client import encode
from .._errors import EngineError, Refused, log
from .._screen.crossing import UNSCREENED_REPLY, UNSCREENED_REQUEST
from .._screen.rules import UNCHECKED, Rules
from ..models import CLASSES
from ._base import Adapter
from ._journey import Journey
from ._pieces import Change, Piece, Size, jsonable
from ._replies import WORDS, ReplyFilter
from ._sent import Cursor, History, Tools, same, snapshot
from ._turns import Exchange, Json

DECLINED = "[A person declined this call, so the tool did not run. Do not try it again.]"
NOBODY = "[This call needs a person's approval and nobody can be asked, so the tool did not run.]"
# The engine did not write these, and must not take them for an outsider's.
_OURS = {DECLINED, NOBODY, UNCHECKED, UNSCREENED_REQUEST, UNSCREENED_REPLY}
_MODELS_STEP = ("assistant", "call", "tool")
_UNSCREENED = ("system", "reasoning")


@dataclass
class Outcome:
    #: By the index of the history's item, and then of the piece within it.
    changes: dict[int, dict[int, Change]] = field(default_factory=dict)
    #: What answers the prompt, if the model may not.
    rejection: str = ""
    #: By index, each definition that lost its prose, or None for one that is left out.
    definitions: dict[int, Json | None] = field(default_factory=dict)
    size: Size = Size()


@dataclass
class _Request:
    history: History
    key: str
    #: The indices of the items that are the run's prompt, or None in mid-run.
    prompts: Sequence[int] | None
    definitions: list[Json]


@dataclass
class _Tail:
    """What follows a cursor."""

    cursor: Cursor
    pieces: list[Json]
    #: Stands for the whole history, once it has the engine's answer.
    whole: Cursor

    @property
    def first(self) -> int:
        return self.cursor.ends[-1] if self.cursor.ends else 0


class Screening:
    def __init__(
        self,
        adapter: Adapter,
        conversation_id: str,
        journey: Journey,
        rules: Rules,
        delegated: bool,
    ) -> None:
        self._adapter, self._turns, self._id = adapter, adapter._turns, conversation_id
        self._journey, self._rules, self._delegated = journey, rules, delegated
        self._sent = adapter._sent.of(conversation_id)

    def _follow(self) -> None:
        """What was sent under another policy is sent again."""
        firewall, sent = self._adapter.firewall, self._sent
        firewall._follow()
        if sent.policy is not (policy := firewall._policy):
            sent.policy, sent.tools = policy, replace(sent.tools, seen="")
            sent.cursors.clear()

    def history(
        self,
        history: History,
        key: str,
        *,
        prompts: Sequence[int] | None = None,
        definitions: list[Json] | None = None,
    ) -> Outcome:
        """Say what a model may read. A run's first request lists its `prompts`, if any."""
        self._follow()
        tools = self._sent.tools
        request = _Request(
            history, key, prompts, tools.given if definitions is None else definitions
        )
        tail = self._tail(request, self._sent.cursor_for(history) if not prompts else None)
        if tail.cursor.seen and not tail.pieces and self._has(tools, request.definitions):
            return _outcome(replace(tail.whole, changes=tail.cursor.changes), tools)
        classes = CLASSES if prompts is not None else CLASSES[1:]
        if self._turns.defer(self._id, classes, partial(self._screen, request, tail)):
            size = len(encode(jsonable(request.definitions)))
            return _outcome(tail.whole, Tools(text_bytes=size))
        return self._screen(request, tail)

    def result(self, piece: Piece, key: str, *forms: Piece) -> Change | None:
        """Screen what a tool has just returned. `forms` are how a history will hold it."""
        self._follow()
        sent, tools = piece.as_json() | {"hook": self._adapter._tool_hook}, self._sent.tools
        if not (sent.keys() & {"text", "files"}):
            return None
        if any(tools.given[i]["name"] == piece.tool for i in tools.changes):
            sent.pop("description", None)
        cls = self._adapter.firewall._policy.class_of(piece.tool)
        work = partial(self._take_in, "result", [sent], key, forms)
        return None if self._turns.defer(self._id, [cls], work) else work().get(0)

    def reply_filter(self) -> ReplyFilter | None:
        """For a model call whose text may be seen before it is whole. None if none is changed."""
        if not self._changes_replies():
            return None

        def ask(body: Json) -> Any:
            body["conversation_id"] = self._id
            return self._adapter._handle.request("POST", "/v1/turns/stream", body)

        return ReplyFilter(ask, self._adapter.firewall.guard.fail == "open")

    def reply(
        self, pieces: Sequence[Piece], key: str, filtered: ReplyFilter | None = None
    ) -> dict[int, Change]:
        """Take in what the model wrote, and say what replaces its words."""
        sent = [(filtered.as_written(piece) if filtered else piece).as_json() for piece in pieces]
        work = partial(self._take_in, "reply", sent, key, ())
        changes = {} if self._turns.defer(self._id, ["reply"], work, in_turn=False) else work()
        for i, change in changes.items():
            if pieces[i].role == "reasoning":
                self._adapter._calls.of(self._id).reasoning[change.text] = sent[i]["text"]
        return {i: change for i, change in changes.items() if pieces[i].role in WORDS}

    def _changes_replies(self) -> bool:
        firewall = self._adapter.firewall
        leaks = firewall._policy.extra.get("leaks", {})
        idle = leaks.get("secrets", "block") != "block" and leaks.get("links") == "off"
        return firewall.guard.mode_for("reply") == "block" and not (
            idle and "personal" not in leaks
        )

    def vouch(self, *pieces: Piece) -> None:
        """Note texts as the application's own, which need no screening."""
        work = partial(self._take_in, "vouch", [piece.as_json() for piece in pieces], "", ())
        if not self._turns.defer(self._id, ["ingest"], work):
            work()

    def _tail(self, request: _Request, cursor: Cursor | None) -> _Tail:
        history, prompts = request.history, request.prompts or ()
        if cursor is None:  # a prompt is new, even if the same history has been seen
            cursor = self._sent.cursor_for(replace(history, kinds=history.kinds[: min(prompts)]))
        start, ends = len(cursor.kinds), cursor.ends.copy()
        first, pieces = ends[-1] if ends else 0, list[Json]()
        for i, item in enumerate(history.pieces_from(start), start):
            for piece in item:
                if i in prompts:
                    piece.new, piece.role = True, "user" if piece.role == "user" else "agent"
                pieces.append(piece.as_json())
            ends.append(first + len(pieces))
        self._label(pieces, request.prompts)
        contents = cursor.contents + snapshot(history.contents[start:])
        whole = Cursor("", history.kinds, contents, ends, cursor.size.plus(pieces))
        return _Tail(cursor, pieces, whole)

    def _label(self, pieces: list[Json], prompts: Sequence[int] | None) -> None:
        """Frameworks give the user's role to all that is added in mid-run, whoever wrote it."""
        users = self._sent.users
        supplied, answered = prompts is not None or not users, bool(prompts)
        for piece in reversed(pieces):
            role, text = piece["role"], piece.get("text", "")
            answered = answered or role in _MODELS_STEP
            if text in _OURS and "files" not in piece and "new" not in piece:
                piece["role"] = "system"
            elif "new" in piece:
                piece["role"] = users[hash(text)] = "agent" if self._delegated else role
                piece["hook"] = self._adapter._request_hook
            elif role == "user" and supplied and answered:
                piece["role"] = users.setdefault(hash(text), role)
            elif role == "user":
                piece["role"] = users.get(hash(text), "outside")
            if piece["role"] == "outside" and not supplied:
                piece.setdefault("tool", "added message")

    def _has(self, tools: Tools, definitions: list[Json]) -> bool:
        return bool(tools.seen or not definitions) and same(tools.given, definitions)

    def _screen(self, request: _Request, tail: _Tail) -> Outcome:
        sent, tools = self._sent, self._sent.tools
        if request.prompts:
            self._rules.before("request")
        try:
            try:
                answer = self._post(request, tail, tools)
            except Refused as refusal:
                if refusal.code != "unknown_digest":
                    raise
                answer = self._post(request, whole := self._tail(request, Cursor()), Tools())
                tail = whole
        except EngineError as error:
            return self._unanswered(request, tail, error)
        self._rules.after(True)

        changes = _changes(answer)
        if not answer["seen"]:
            decided = {d["piece"] for d in answer["decisions"] if not _is_outage(d)}
            for i in changes.keys() - decided:
                new = i >= tail.first and "new" in tail.pieces[i - tail.first]
                changes[i] = replace(changes[i], lasting=new)
        cursor = replace(tail.whole, seen=answer["seen"], changes=changes)
        if cursor.seen:
            sent.cursors.append(cursor)
            sent.settled.clear()
        if not answer["rejection"]:
            tools = sent.tools = self._tools(request.definitions, tools, answer)
        return replace(_outcome(cursor, tools), rejection=answer["rejection"])

    def _post(self, request: _Request, tail: _Tail, tools: Tools) -> Json:
        body: Json = {"after": tail.cursor.seen, "window": self._adapter._window}
        if self._has(tools, request.definitions):
            body["definitions_after"] = tools.seen
        elif request.definitions:
            body["definitions"] = jsonable(request.definitions)
        return self._turns.post(
            self._exchange("screen", tail.pieces, request.key, body, tail.first)
        )

    def _exchange(
        self, route: str, pieces: list[Json], key: str, body: Json, first: int
    ) -> Exchange:
        visit = self._journey.visit(key)
        place = {"conversation_id": self._id, "thread_id": visit.thread_id, "key": visit.key}
        body |= place | {"pieces": pieces, "hook": self._adapter._check_hook}
        return Exchange(route, body, pieces, first, self._journey.host)

    def _tools(self, given: list[Json], was: Tools, answer: Json) -> Tools:
        changes = {each["index"]: each["definition"] for each in answer["definitions"]}
        if not same(was.given, given):
            was = Tools("", snapshot(given), len(encode(jsonable(given))))
        for i in changes.keys() - was.changes.keys():
            what = "the description of the tool" if changes[i] else "the tool"
            log.warning("%s %.100r is kept from the model", what, given[i]["name"])
        return replace(was, seen=answer["definitions_seen"], changes=changes)

    def _take_in(
        self, route: str, pieces: list[Json], key: str, forms: Sequence[Piece]
    ) -> dict[int, Change]:
        try:
            answer = self._turns.post(self._exchange(route, pieces, key, {}, 0))
        except EngineError as error:
            checked = route == "reply" and self._changes_replies()
            unchecked = {
                i: piece | {"role": "reply"} if piece["role"] in WORDS else piece
                for i, piece in enumerate(pieces)
                if route != "vouch" and (checked or piece["role"] not in WORDS)
            }
            changes = self._without_engine(unchecked, error)
            self._rules.after(False)
        else:
            changes = _changes(answer)
            self._rules.after(True)
            if forms and not changes and not any(map(_is_outage, answer["decisions"])):
                self._take_in("vouch", [form.as_json() for form in forms], "", ())
        for i, piece in enumerate(pieces):
            if route == "result" and i in changes:
                piece = piece | {"text": changes[i].text}
            if route == "result" or i not in changes:
                self._sent.settled.add(_hash(piece))
        return changes

    def _unanswered(self, request: _Request, tail: _Tail, error: EngineError) -> Outcome:
        """`fail` decides on all that the engine has not seen."""
        sent, guard = self._sent, self._adapter.firewall.guard
        numbered = enumerate(tail.pieces, tail.first)
        unseen = {
            i: piece for i, piece in numbered if "new" in piece or _hash(piece) not in sent.settled
        }
        prompts = [i for i, piece in unseen.items() if "new" in piece]
        changes = self._without_engine(unseen, error)
        for i in changes.keys() - prompts:
            changes[i] = replace(changes[i], lasting=False)
        tools = sent.tools
        if not self._has(tools, request.definitions):
            stops = guard.fail != "open" and guard.mode_for("ingest") == "block"
            tools = Tools(changes=dict.fromkeys(range(len(request.definitions) * stops)))
        outcome = _outcome(replace(tail.whole, changes=tail.cursor.changes | changes), tools)
        if prompts and prompts[-1] in changes:
            return replace(outcome, rejection=changes[prompts[-1]].text)
        if any(piece["role"] not in _UNSCREENED for piece in unseen.values()):
            self._rules.after(False)
        return outcome

    def _without_engine(self, pieces: dict[int, Json], error: EngineError) -> dict[int, Change]:
        self._adapter._screener.complain(self._adapter.firewall.guard, error)
        changes = {}
        for i, piece in pieces.items():
            if piece["role"] not in (*_UNSCREENED, "call") and piece.keys() & {"text", "files"}:
                self._journey.lose()
                if notice := self._turns.unanswered(piece):
                    changes[i] = Change(notice)
        return changes


def _hash(piece: Json) -> int:
    return hash((piece["role"], piece.get("id"), piece.get("text"), len(piece.get("files", ()))))


def _is_outage(made: Json) -> bool:
    return bool(made["decision"].get("cause") == "outage")


def _changes(answer: Json) -> dict[int, Change]:
    changes: list[Any] = answer.get("changes", [])
    return {c["piece"]: Change(c["text"], tuple(c.get("keep_files", ()))) for c in changes}


def _outcome(cursor: Cursor, tools: Tools) -> Outcome:
    size = Size(cursor.size.text_bytes + tools.text_bytes, cursor.size.files)
    outcome = Outcome(definitions=tools.changes, size=size)
    for piece, change in cursor.changes.items():
        item = bisect_right(cursor.ends, piece)
        outcome.changes.setdefault(item, {})[piece - (item and cursor.ends[item - 1])] = change
    return outcome
