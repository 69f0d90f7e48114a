"""The text in LangChain's messages."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar
from urllib.parse import unquote_to_bytes

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from ..._engine.client import utf8
from .._pieces import Change, File, Piece, Reading, as_text, jsonable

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


def read(content: object, *, attached: bool = False) -> Reading:
    """`attached` keeps all that a file block says out of the text, which may be trusted."""
    reading = Reading()
    for block in content if isinstance(content, list) else [content]:
        if not isinstance(block, Mapping):
            reading.texts.append(as_text(jsonable(block)))
        elif block.get("type") == "text":
            rest = {k: v for k, v in block.items() if k not in ("type", "text", *_BOOKKEEPING)}
            reading.texts += [as_text(jsonable(block.get("text"))), as_text(jsonable(rest or None))]
        elif block.get("type") in _FILES:
            said = Reading(files=reading.files)
            _read_file(block, said)
            if attached and said.text:
                reading.files.append(File(None, "text/plain", utf8(said.text)))
            else:
                reading.texts += said.texts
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
        media_type = "text/plain" if kind == "text-plain" else media_type
        name = str(fields.get("filename") or "")
        # A block with words of its own would carry them past a redaction.
        reading.files.append(File(None if words.text else block, media_type, data, name))
    reading.texts += words.texts


def role_of(message: BaseMessage) -> str:
    role = getattr(message, "role", message.type)
    return {"human": "user", "ai": "assistant", "function": "tool", "developer": "system"}.get(
        role, role
    )


def pieces_of(message: BaseMessage) -> list[Piece]:
    role = role_of(message)
    if role == "remove":
        return []
    if isinstance(message, AIMessage):
        calls = [
            Piece("call", Reading(), c["name"], c["id"] or "", c["args"])
            for c in message.tool_calls
        ]
        said = [
            Piece(role, Reading([text_of(block)])) for block in _blocks(message) if text_of(block)
        ]
        return [*_provider_results(message), *said, *calls]
    reading = read(message.content, attached=role == "user")
    if isinstance(message, ToolMessage):
        refused = REFUSED in message.response_metadata
        return [Piece(role, reading, message.name or "", message.tool_call_id, refused=refused)]
    if role == "user" and (source := message.additional_kwargs.get("lc_source")):
        role = "agent" if "summarization" in str(source) else "outside"  # middleware's own mark
    return [Piece(role if role in ("system", "user", "agent", "assistant") else "outside", reading)]


def _blocks(message: BaseMessage) -> list[Any]:
    return list(message.content) if isinstance(message.content, list) else [message.content]


def text_of(block: Any) -> str:
    text = block.get("text") if isinstance(block, dict) and block.get("type") == "text" else block
    return text if isinstance(text, str) else ""


def _provider_results(message: AIMessage) -> list[Piece]:
    """What the provider's own tools, such as its web search, gave the model."""
    if isinstance(message.content, str):
        return []
    outputs = [b for b in message.content_blocks if b["type"] == "server_tool_result"]
    return [Piece("outside", read(outputs), "provider tool")] if outputs else []


def changed(message: M, changes: Mapping[int, Change]) -> M:
    """The same message, id and artifact included, with the content that the model may read."""
    if not changes:
        return message
    content: str | list[Any]
    pieces = pieces_of(message)
    texts = [changes[i].text if i in changes else p.reading.text for i, p in enumerate(pieces)]
    if not isinstance(message, AIMessage):
        files = changes[0].files(pieces[0].reading)
        content = [{"type": "text", "text": texts[0]}, *files] if files else texts[0]
    elif isinstance(message.content, str) or (0 in changes and pieces[0].role == "outside"):
        content = "\n".join(filter(None, texts))
    else:
        said = (text for text, p in zip(texts, pieces, strict=True) if p.role == "assistant")
        content = [reworded(b, next(said)) if text_of(b) else b for b in message.content]
    return message.model_copy(update={"content": content})


def reworded(block: Any, text: str) -> Any:
    return block | {"text": text} if isinstance(block, dict) else text
