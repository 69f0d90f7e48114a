"""Passes one model call's text, reasoning and structured response through the filter."""

import json
from collections.abc import Callable
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage

from .._replies import ReplyFilter
from ._asides import Path, holding, with_asides
from ._content import reworded, text_of


class MessageFilter:
    """`is_output` tells from a call's name whether it is the structured response."""

    def __init__(self, texts: ReplyFilter, is_output: Callable[[str], bool]) -> None:
        self._texts, self._is_output = texts, is_output
        #: The indices of the stream's calls that are.
        self._outputs: set[object] = set()
        #: The kinds of part that the latest message had.
        self._kinds: set[str] = set()

    def whole(self, message: BaseMessage) -> BaseMessage:
        message = self._words(message, last=True)
        calls = message.tool_calls if isinstance(message, AIMessage) else []
        for written in (call["args"] for call in calls if self._is_output(call["name"])):
            if (shown := self._texts.write_data(written)) != written:
                message = _with_args(message, written, shown)
        return message

    def chunk(self, message: BaseMessage) -> list[BaseMessage]:
        """Text that was held back goes ahead of whatever follows it."""
        last = getattr(message, "chunk_position", None) == "last"
        message = self._words(message, last=last)
        for call in getattr(message, "tool_call_chunks", ()):
            self._kinds.add("call")
            if call["name"]:
                note = self._outputs.add if self._is_output(call["name"]) else self._outputs.discard
                note(call["index"])
            if call["index"] in self._outputs and (written := call["args"]):
                whole = last or call["index"] is None
                shown = self._texts.write(("call", call["index"]), written, last=whole)
                message = _with_args(message, written, shown) if shown != written else message
        if last or self._kinds:
            return [*self.held(but=set() if last else self._kinds), message]
        return [message]

    def held(self, but: set[str]) -> list[BaseMessage]:
        """End the parts of all but some kinds, and return chunks for what was held back."""
        chunks: list[BaseMessage] = []
        for kind, at in self._texts.open_parts():
            if kind in but or not (text := self._texts.write((kind, at), "", last=True)):
                continue
            fields: dict[str, Any]
            if kind == "aside":
                fields = holding(at, text)
            elif kind == "call":
                fields = {"content": "", "tool_call_chunks": [{"args": text, "index": at}]}
            else:
                block = {"type": "text", "text": text, "index": at}
                fields = {"content": text if at is None else [block]}
            chunks.append(AIMessageChunk(**fields))
        return chunks

    def _words(self, message: BaseMessage, *, last: bool) -> BaseMessage:
        self._kinds = set()

        def write(kind: str, at: object, text: str) -> str:
            self._kinds.add(kind)
            return self._texts.write((kind, at), text, last=last)

        def aside(path: Path, text: str) -> str:
            return write("aside", path, text)

        content: str | list[Any]
        if isinstance(message.content, str):
            content = message.content and write("text", None, message.content)
        else:
            content = [
                reworded(block, write("text", _index(block), text))
                if (text := text_of(block))
                else block
                for block in message.content
            ]
        return with_asides(message.model_copy(update={"content": content}), aside)


def _index(block: Any) -> object:
    return block.get("index") if isinstance(block, dict) else None


def _with_args(message: BaseMessage, written: object, shown: object) -> BaseMessage:
    """A message holds a call's arguments several times: as data, and in its provider's shape."""

    def swap(value: Any, field: str = "") -> Any:
        if field in ("args", "arguments", "input", "partial_json"):
            if value == written:
                return shown
            if isinstance(value, str) and isinstance(written, dict) and _parsed(value) == written:
                return json.dumps(shown)
        if isinstance(value, dict):
            return {name: swap(item, name) for name, item in value.items()}
        return [swap(item) for item in value] if isinstance(value, list) else value

    fields = {name: swap(value) for name, value in message}
    if isinstance(message, AIMessageChunk) and message.tool_call_chunks:
        del fields["tool_calls"], fields["invalid_tool_calls"]  # which it makes from the chunks
    return type(message)(**fields)


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        return None
