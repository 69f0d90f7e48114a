"""The text in LangChain's messages."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar
from urllib.parse import unquote_to_bytes

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from .._pieces import Piece, Reading, Replacement, as_text, jsonable

M = TypeVar("M", bound=BaseMessage)

#: Marks our own answer to a call that was refused.
REFUSED = "tollhouse_refused"

_BOOKKEEPING = ("id", "index", "cache_control")
_MEDIA = ("image", "image_url", "input_image", "audio", "input_audio", "video", "media")
_FILES = ("file", "input_file", "document", "text-plain", *_MEDIA)
# The keys of a file block that hold or name the file. Any other may hold text for the model.
_FILE_KEYS = {"type", "id", "index", "base64", "data", "url", "file_id", "file_data", "source_type"}
_FILE_KEYS |= {"mime_type", "media_type", "detail", "format", "cache_control", "citations"}
_DATA_URL = re.compile(r"data:([^;,]*)([^,]*),(.*)", re.DOTALL)


def read(content: object) -> Reading:
    reading = Reading()
    for block in content if isinstance(content, list) else [content]:
        if not isinstance(block, Mapping):
            reading.texts.append(as_text(jsonable(block)))
        elif block.get("type") == "text":
            rest = {k: v for k, v in block.items() if k not in ("type", "text", *_BOOKKEEPING)}
            reading.texts += [as_text(jsonable(block.get("text"))), as_text(jsonable(rest or None))]
        elif block.get("type") in _FILES:
            _read_file(block, reading)
        else:
            reading.texts.append(as_text(jsonable(block)))
    return reading


def _read_file(block: Mapping[str, Any], reading: Reading) -> None:
    # Providers nest the same few fields under names of their own.
    kind, fields = block["type"], dict(block)
    for nest in ("source", "file", "image_url", "input_audio"):
        if isinstance(inner := fields.pop(nest, None), Mapping):
            fields |= inner
        elif inner is not None:
            fields["url"] = inner
    media_type = str(fields.get("mime_type") or fields.get("media_type") or kind)
    data = fields.get("base64") or fields.get("data") or fields.get("file_data")
    if url := _DATA_URL.match(str(data or fields.get("url"))):
        media_type, data = url[1] or "text/plain", url[3]
        data = data if url[2].endswith(";base64") else unquote_to_bytes(data)
    words = Reading([as_text(jsonable(v)) for k, v in fields.items() if k not in _FILE_KEYS])
    if "text" in (fields["type"], fields.get("source_type")):
        reading.texts.append(as_text(jsonable(data or fields.get("url"))))
    elif data or not fields.keys() & {"text", "content"}:
        data = data if isinstance(data, str | bytes) else None
        text = reading.file(block, "text/plain" if kind == "text-plain" else media_type, data)
        reading.texts.append(text)
        if words.text and reading.files and reading.files[-1] is block:
            reading.files.pop()  # it would carry those words past a redaction
    reading.texts += words.texts


def role_of(message: BaseMessage) -> str:
    role = getattr(message, "role", message.type)
    return {"human": "user", "ai": "assistant", "function": "tool", "developer": "system"}.get(
        role, role
    )


def piece_of(message: BaseMessage) -> Piece | None:
    """None for the application's own prompt."""
    role = role_of(message)
    if role in ("system", "remove"):
        return None
    if isinstance(message, AIMessage) or role == "assistant":
        return Piece("assistant", Reading([str(message.text)]))
    if isinstance(message, ToolMessage):
        name, ran = message.name or "", REFUSED not in message.response_metadata
        return Piece("tool", read(message.content), name, message.tool_call_id, ran=ran)
    return Piece("user", read(message.content), outside=role != "user")


def provider_results(message: BaseMessage) -> Piece | None:
    """What the provider's own tools, such as its web search, gave the model."""
    if not isinstance(message, AIMessage) or isinstance(message.content, str):
        return None
    outputs = [b for b in message.content_blocks if b["type"] == "server_tool_result"]
    return Piece("tool", read(outputs), "provider tool") if outputs else None


def newest_first(messages: Sequence[BaseMessage], end: int = -1) -> Iterator[Piece]:
    for i in reversed(range(len(messages) if end < 0 else end)):
        if piece := piece_of(messages[i]):
            yield piece


def replaced(message: M, piece: Piece, replacement: Replacement) -> M:
    """The same message, id and artifact included, with other content."""
    content: str | list[Any] = replacement.text
    if replacement.redacted and piece.reading.files:
        content = [{"type": "text", "text": replacement.text}, *piece.reading.files]
    return message.model_copy(update={"content": content})
