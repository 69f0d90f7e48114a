"""A caller's payload and chat messages, as the engine takes them."""

import base64
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from .._status import spell
from ..session import Session, SessionToken
from .crossing import Crossing

Messages = Sequence[Mapping[str, Any]]
Files = Sequence[Mapping[str, Any] | os.PathLike[str]]

_READ_LIMIT = 51 << 20  # enough for the engine to see that a file is past its limit


def text_of(content: object) -> str:
    """A message's content: a string, a list of blocks or anything else, which becomes JSON."""
    if content is None:
        return ""
    if isinstance(content, str):
        return content
    if isinstance(content, list | tuple):
        return "\n".join(text_of(block) for block in content)
    if isinstance(content, Mapping) and content.keys() == {"type", "text"}:
        return text_of(content["text"])
    return json.dumps(content, ensure_ascii=False, default=str)


def window_of(messages: Messages | None) -> list[dict[str, str]]:
    if not all(isinstance(message, Mapping) for message in messages or ()):
        raise TypeError('a message is not a mapping: give each as {"role": ..., "content": ...}')
    return [
        {"role": str(message.get("role", "")), "content": text_of(message.get("content"))}
        for message in messages or ()
    ]


def _split(
    payload: str | Messages, cls: str, window: Messages | None
) -> tuple[str, str, list[dict[str, str]]]:
    """Return the text to judge, its class, and what came before it."""
    if isinstance(payload, str):
        return payload, cls, window_of(window)
    if not isinstance(payload, list | tuple):
        raise TypeError(
            f"the payload is a {type(payload).__name__}: "
            "give a string (json.dumps or decode it first), or a list of messages"
        )
    messages = window_of(payload)
    if messages and messages[-1]["role"] == "tool":
        return messages[-1]["content"], "ingest" if cls == "request" else cls, messages[:-1]
    for i in reversed(range(len(messages))):
        if messages[i]["role"] == "user":
            return messages[i]["content"], cls, messages[:i]
    if messages:
        raise ValueError('no message has the role "user", and the last is not a "tool": add one')
    return "", cls, []


def _file(file: object) -> dict[str, str]:
    if isinstance(file, os.PathLike):
        with open(file, "rb") as opened:
            file = {"name": os.path.basename(file), "data": opened.read(_READ_LIMIT)}
    if not (isinstance(file, Mapping) and isinstance(file.get("data"), bytes | bytearray)):
        raise TypeError('give each file as a pathlib.Path, or as {"name": ..., "data": b"..."}')
    labels = {key: str(file.get(key) or "") for key in ("name", "media_type")}
    return labels | {"data": base64.b64encode(file["data"][:_READ_LIMIT]).decode()}


def crossing_of(
    payload: str | Messages,
    cls: str,
    window: Messages | None,
    session: SessionToken,
    boundary: dict[str, Any] | None,
    timeout: float | None,
    agent_prompt: str,
    conversation_id: str = "",
    start_run: bool = False,
    thread_id: str = "",
    files: Files = (),
) -> Crossing:
    if not isinstance(boundary, Mapping | None):
        raise TypeError('boundary is not a mapping: give one such as {"name": "fetch_url"}')
    text, cls, earlier = _split(payload, cls, window)
    carried = Session.from_json(session) if session else None
    return Crossing(
        text,
        cls,
        earlier,
        boundary,
        carried,
        spell(conversation_id) or "",
        start_run,
        [_file(file) for file in files],
        thread_id=spell(thread_id) or "",
        agent_prompt=agent_prompt,
        timeout=timeout,
    )
