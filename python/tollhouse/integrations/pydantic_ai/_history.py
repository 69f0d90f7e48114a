"""Pydantic AI's messages, as the engine takes them and as the model may read them."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from itertools import chain, repeat
from operator import attrgetter, is_not
from typing import Any

from pydantic_ai.messages import (
    BaseToolCallPart,
    BaseToolReturnPart,
    ModelMessage,
    NativeToolReturnPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.tools import ToolDenied

from .._pieces import Change, Piece, Reading
from .._replies import data_in
from .._sent import History
from ._content import read, replaced

_parts = attrgetter("parts")
# What Pydantic AI itself gives as the result of a call.
_OWN_RESULTS = (
    ToolDenied().message,
    "Final result processed.",
    "Output tool not used - a final result was already processed.",
    "Tool not executed - a final result was already processed.",
)


def piece_of(part: Any, after_tool: bool = False) -> Piece:
    kind, content = part.part_kind, getattr(part, "content", None)
    if isinstance(part, BaseToolCallPart):
        return Piece("call", Reading(), part.tool_name, part.tool_call_id, part.args or {})
    if isinstance(part, BaseToolReturnPart):
        if isinstance(content, str) and content in _OWN_RESULTS:
            return Piece("system", read(content))
        refused = part.outcome == "denied"
        return Piece("tool", read(content), part.tool_name, part.tool_call_id, refused=refused)
    if kind in ("retry-prompt", "retry-feedback"):
        if tool := getattr(part, "tool_name", None):
            return Piece("tool", read(content), tool, part.tool_call_id)
        return Piece("outside", read(content), "output retry")
    if kind == "user-prompt":  # as which a tool's extra content comes too
        return Piece("outside" if after_tool else "user", read(content))
    if kind in ("text", "compaction"):
        return Piece("assistant", read(content))
    if kind == "thinking":
        return Piece("reasoning", read(content))
    if kind == "speech":
        return Piece(part.speaker, read(part.transcript))
    if kind == "capability" and part.source.source_kind != "operator":
        return Piece("outside", read(part.model_content()))
    return Piece("system", Reading([content] if isinstance(content, str) else []))


def history_of(messages: Sequence[ModelMessage]) -> History:
    """Its items are the parts, since Pydantic AI regroups them into messages."""
    groups = list(map(_parts, messages))
    parts = list(chain.from_iterable(groups))
    # A part with no content stands for itself.
    contents: list[object] = list(map(getattr, parts, repeat("content"), parts))

    def pieces_from(start: int) -> list[list[Piece]]:
        pieces: list[list[Piece]] = []
        for group in reversed(groups):
            for i in reversed(range(len(group))):
                if start + len(pieces) == len(parts):
                    return pieces[::-1]
                prompt = isinstance(group[i], UserPromptPart)
                after_tool = prompt and any(isinstance(p, ToolReturnPart) for p in group[:i])
                pieces.append([piece_of(group[i], after_tool)])
        return pieces[::-1]

    return History(list(map(type, parts)), contents, pieces_from)


def substitute(part: Any, change: Change) -> Any:
    piece = piece_of(part)
    content = replaced(piece.reading, change)
    if isinstance(part, ToolReturnPart) and part.tool_kind:
        # A typed result would not take a string.
        return ToolReturnPart(part.tool_name, content, part.tool_call_id, outcome=part.outcome)
    if isinstance(part, ToolCallPart):  # of an output tool
        return replace(
            part, args=data_in(change.text) if isinstance(part.args, dict) else change.text
        )
    if isinstance(part, TextPart | ThinkingPart):
        return replace(part, content=change.text)
    if isinstance(part, NativeToolReturnPart) or piece.role == "assistant":
        # A summary that a capability wrote is in a request, which takes no TextPart.
        in_request = part.part_kind == "compaction" and not part.provider_name
        return UserPromptPart(content) if in_request else TextPart(change.text)
    if part.part_kind in ("speech", "capability"):
        return UserPromptPart(content)
    return replace(part, content=content)


def readable(
    messages: Sequence[ModelMessage],
    changes: Mapping[int, Mapping[int, Change]],
    *,
    stored: Container[int] | None = None,
) -> list[ModelMessage]:
    """The messages as the model may read them.

    For the run's stored history, `stored` holds the ids of the caller's messages, which are left
    alone. The run knows its own by identity, so those change in place.
    """
    result, start = list(messages), 0
    for n, message in enumerate(messages if changes else ()):
        swaps = {
            id(part): substitute(part, change)
            for i, part in enumerate(message.parts, start)
            if (change := changes.get(i, {}).get(0)) and (change.lasting or stored is None)
        }
        start += len(message.parts)
        if not swaps:
            continue
        # A provider refuses a call to its own tool that has lost its result.
        native = [p for p in message.parts if isinstance(p, NativeToolReturnPart)]
        orphans = {part.tool_call_id for part in native if id(part) in swaps}
        parts: Any = [
            swaps.get(id(part), part)
            for part in message.parts
            if not (part.part_kind == "builtin-tool-call" and part.tool_call_id in orphans)
        ]
        if stored is None or id(message) in stored:
            result[n] = replace(message, parts=parts)
        else:
            message.parts = parts
    return result


def as_written(messages: list[ModelMessage], reasoning: Mapping[str, str]) -> list[ModelMessage]:
    """The messages with their thinking as it was before it was filtered."""

    def restored(message: Any) -> Any:
        parts = [
            replace(part, content=reasoning[part.content])
            if isinstance(part, ThinkingPart) and part.content in reasoning
            else part
            for part in message.parts
        ]
        return replace(message, parts=parts) if any(map(is_not, parts, message.parts)) else message

    return list(map(restored, messages)) if reasoning else messages
