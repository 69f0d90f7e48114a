"""What a model is about to read, as the engine's turn routes take it."""

import base64
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from .._engine.client import utf8

_NO_TEXT = ("image", "audio", "video")


@dataclass
class File:
    #: The framework's own object, or None if it must not outlive a change to the text beside it.
    source: object
    media_type: str
    #: A str is base64. None means that only the provider can fetch it.
    data: bytes | str | None = None
    name: str = ""

    def as_json(self) -> dict[str, str]:
        data = self.data or ""
        if self.media_type.startswith(_NO_TEXT) and "svg" not in self.media_type:
            data = ""  # the engine would only list it as unread
        data = "".join(data.split()) if isinstance(data, str) else base64.b64encode(data).decode()
        return {"name": self.name, "media_type": self.media_type, "data": data}


@dataclass
class Reading:
    """Some content, split into its text and its files."""

    texts: list[str] = field(default_factory=list)
    files: list[File] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join(filter(None, self.texts))


@dataclass
class Piece:
    """One message, or one part of a message. docs/http.md has the roles, under Turns."""

    role: str
    reading: Reading = field(default_factory=Reading)
    tool: str = ""
    id: str = ""
    args: object = None
    description: str = ""
    refused: bool = False
    new: bool = False

    def as_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if value}
        del fields["reading"]
        if text := self.reading.text:
            fields["text"] = text
        if self.reading.files:
            fields["files"] = [file.as_json() for file in self.reading.files]
        if self.args is not None:
            fields["args"] = self.args if isinstance(self.args, str) else _spelt(self.args)
        return fields


def _spelt(args: object) -> str:
    """Whatever they are, arguments must not stop the screening."""
    try:
        return json.dumps(jsonable(args))
    except (TypeError, ValueError, RecursionError):
        return "?"


@dataclass(frozen=True)
class Change:
    """What the model reads in place of a piece."""

    text: str
    keep_files: tuple[int, ...] = ()
    #: False if it only stands in for a verdict, and so must not be stored.
    lasting: bool = True

    def files(self, reading: Reading) -> list[Any]:
        kept = (reading.files[i].source for i in self.keep_files)
        return [source for source in kept if source is not None]


class Size(NamedTuple):
    text_bytes: int = 0
    files: int = 0

    def plus(self, pieces: Iterable[Mapping[str, Any]]) -> "Size":
        text_bytes, files = self
        for piece in pieces:
            text_bytes += len(utf8(piece.get("text", ""))) + len(piece.get("args", ""))
            for file in piece.get("files", ()):
                plain = file["data"] and file["media_type"].startswith("text/")
                text_bytes += len(file["data"]) if plain else 0
                files += not plain
        return Size(text_bytes, files)


def jsonable(value: object) -> Any:
    """A value as JSON data, much as the framework will show it to the model."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, Mapping):
        return {str(jsonable(key)): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    return to_jsonable_python(value, by_alias=True, bytes_mode="base64", fallback=str)


def as_text(data: object) -> str:
    if data is None or isinstance(data, str):
        return data or ""
    return json.dumps(data, ensure_ascii=False)
