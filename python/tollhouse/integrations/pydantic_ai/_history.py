"""The last check, over Pydantic AI's messages."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai.messages import (
    BaseToolCallPart,
    BaseToolReturnPart,
    ModelMessage,
    ModelResponse,
    NativeToolReturnPart,
    TextPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.tools import ToolDenied

from .._pieces import Piece, Reading, Replacement
from .._run import Run
from ._content import read, replaced


def _piece(part: Any) -> Piece | None:
    """None for a part that is the application's own, or holds no text."""
    kind = part.part_kind
    if isinstance(part, BaseToolReturnPart):
        ran = part.outcome != "denied"
        if not ran and part.content == ToolDenied().message:
            return None
        return Piece("tool", read(part.content), part.tool_name, part.tool_call_id, ran=ran)
    if kind in ("retry-prompt", "retry-feedback"):
        if tool := getattr(part, "tool_name", None):
            return Piece("tool", read(part.content), tool, part.tool_call_id)
        return Piece("tool", read(part.content), "output retry")
    if kind == "user-prompt":
        return Piece("user", read(part.content))
    if kind in ("text", "compaction"):
        return Piece("assistant", read(part.content))
    if kind == "speech":
        return Piece(part.speaker, read(part.transcript))
    if kind == "capability" and part.source.source_kind != "operator":
        return Piece("user", read(part.model_content()), outside=True)
    return None


def _substitute(part: Any, piece: Piece, replacement: Replacement) -> Any:
    content = replaced(piece.reading, replacement)
    if isinstance(part, ToolReturnPart) and part.tool_kind:
        # A typed result would not take a string.
        return ToolReturnPart(part.tool_name, content, part.tool_call_id, outcome=part.outcome)
    if isinstance(part, NativeToolReturnPart) or piece.role == "assistant":
        return TextPart(replacement.text)
    if part.part_kind in ("speech", "capability"):
        return UserPromptPart(content)
    return replace(part, content=content)


class History:
    """One run's view of its messages. It reads each part once."""

    def __init__(self, run: Run) -> None:
        self._run = run
        # By id. Each entry keeps its part alive, and shows whether its content was swapped.
        self._pieces: dict[int, tuple[Any, object, Piece | None]] = {}
        self._given: dict[int, ModelMessage] = {}
        #: Each tool's description, as the model was given it.
        self.descriptions: dict[str, str] = {}

    def piece(self, part: Any) -> Piece | None:
        content, known = getattr(part, "content", None), self._pieces.get(id(part))
        if not known or known[1] is not content:
            known = self._pieces[id(part)] = part, content, _piece(part)
        return known[2]

    def newest_first(self, messages: Sequence[ModelMessage], end: int = -1) -> Iterator[Piece]:
        for i in reversed(range(len(messages) if end < 0 else end)):
            yield from filter(None, map(self.piece, reversed(messages[i].parts)))

    def readings(self, messages: Sequence[ModelMessage]) -> Iterator[Reading]:
        """All that the model will read, its own words and the application's included."""
        for message in messages:
            for part in message.parts:
                if piece := self.piece(part):
                    yield piece.reading
                else:
                    yield read(getattr(part, "args", None) or getattr(part, "content", None))

    def take(self, messages: Sequence[ModelMessage], key: str) -> None:
        """Screen the history that the run was given. It is rewritten at the first model call."""
        self._given = {id(message): message for message in messages}
        self._verdicts(messages, key, supplied=True)

    def note(self, response: ModelResponse, earlier: Sequence[ModelMessage], key: str) -> None:
        """Remember the model's words, and screen what the provider's own tools gave it."""
        for piece in filter(None, map(self.piece, response.parts)):
            if piece.role == "assistant":
                self._run.clear(piece)
            else:
                self._run.check(piece, self.newest_first(earlier), key)

    def cleaned(self, messages: Sequence[ModelMessage], key: str) -> list[ModelMessage]:
        """The messages as the model may read them."""
        cleaned = list(messages)
        for i, swaps in self._verdicts(messages, key, supplied=False).items():
            message: Any = messages[i]
            # A provider refuses a call to its own tool that has lost its result.
            native = [p for p in message.parts if isinstance(p, NativeToolReturnPart)]
            orphans = {part.tool_call_id for part in native if id(part) in swaps}
            parts = [
                swaps.get(id(part), part)
                for part in message.parts
                if not (part.part_kind == "builtin-tool-call" and part.tool_call_id in orphans)
            ]
            # The caller's objects are left alone. The run knows its own by identity.
            if id(message) in self._given:
                cleaned[i] = replace(message, parts=parts)
            else:
                message.parts = parts
        return cleaned

    def _verdicts(
        self, messages: Sequence[ModelMessage], key: str, *, supplied: bool
    ) -> dict[int, dict[int, Any]]:
        swaps: dict[int, dict[int, Any]] = {}
        calls: dict[str, BaseToolCallPart] = {}
        for i, message in enumerate(messages):
            after_tool = False
            for part in message.parts:
                if isinstance(part, BaseToolCallPart):
                    calls[part.tool_call_id] = part
                after_tool |= isinstance(part, ToolReturnPart)
                if not (piece := self.piece(part)):
                    continue
                # A tool's extra content, and all that is queued mid-run, come as user parts.
                piece.outside |= after_tool or not supplied
                if call := calls.get(piece.call_id):
                    piece.args = piece.args or _arguments(call)
                    piece.description = self.descriptions.get(piece.tool, "")
                earlier = self.newest_first(messages, i)
                if replacement := self._run.check(piece, earlier, key, supplied=supplied):
                    swaps.setdefault(i, {})[id(part)] = _substitute(part, piece, replacement)
        return swaps


def _arguments(call: BaseToolCallPart) -> object:
    try:
        return call.args_as_dict()
    except (ValueError, AssertionError):
        return call.args
