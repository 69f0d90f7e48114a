"""What a reply says beside its text: reasoning or a refusal, wherever its provider puts them."""

from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.messages import AIMessage

from ._content import M

#: The way from a message to a text. A step is None for a list, or a field with its dict's marks.
Path = tuple[tuple[str, object, object] | None, ...]

_BLOCKS = ("reasoning", "thinking", "reasoning_content", "refusal")
_FIELDS = (*_BLOCKS, "reasoning_details", "thinking_blocks", "summary", "content", "text")
# By these LangChain joins the dicts of a stream's chunks.
_MARKS = ("type", "index")


def with_asides(message: M, change: Callable[[Path, str], str]) -> M:
    """The message with each of those texts changed."""

    def walk(value: Any, path: Path) -> Any:
        if isinstance(value, list):
            return [walk(item, (*path, None)) for item in value]
        if isinstance(value, dict):
            kind, index = map(value.get, _MARKS)
            fields = (name for name in _FIELDS if name in value)
            return value | {n: walk(value[n], (*path, (n, kind, index))) for n in fields}
        return change(path, value) if value and isinstance(value, str) else value

    if not isinstance(message, AIMessage):
        return message
    update = {"additional_kwargs": walk(message.additional_kwargs, (_step("additional_kwargs"),))}
    if isinstance(message.content, list):
        update["content"] = [
            walk(b, (_step("content"), None))
            if isinstance(b, dict) and b.get("type") in _BLOCKS
            else b
            for b in message.content
        ]
    return message.model_copy(update=update)


def _step(field: str) -> tuple[str, None, None]:
    return field, None, None


def asides_of(message: AIMessage) -> list[str]:
    found: dict[str, str] = {}
    with_asides(message, lambda _, text: found.setdefault(text, text))
    return list(found)


def swapped(message: M, swaps: Mapping[str, str]) -> M:
    return with_asides(message, lambda _, text: swaps.get(text, text)) if swaps else message


def holding(path: Path, text: str) -> dict[str, Any]:
    """The fields of a chunk that adds to one of the texts, and holds nothing else."""
    value: Any = text
    for step in reversed(path):
        if step is None:
            value = [value]
        else:
            marks = zip(_MARKS, step[1:], strict=True)
            value = {step[0]: value} | {name: mark for name, mark in marks if mark is not None}
    return {"content": "", **value}
