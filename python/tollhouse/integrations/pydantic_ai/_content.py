"""The text in Pydantic AI's prompts, tool results and tool definitions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic_ai.messages import (
    BinaryContent,
    CachePoint,
    FileUrl,
    TextContent,
    ToolReturn,
    UploadedFile,
)
from pydantic_ai.tools import ToolDefinition

from .._definitions import Definition
from .._pieces import Reading, Replacement, as_text, jsonable


def read(content: object) -> Reading:
    """A list of user content becomes lines. Any other structure becomes JSON."""
    reading = Reading()
    for part in (
        (content.return_value, content.content) if isinstance(content, ToolReturn) else (content,)
    ):
        data = _data(part, reading)
        if isinstance(data, list) and all(isinstance(item, str) for item in data):
            reading.texts += data
        else:
            reading.texts.append(as_text(data))
    return reading


def _data(value: object, reading: Reading) -> Any:
    if isinstance(value, TextContent):
        return value.content
    if isinstance(value, CachePoint):
        return ""
    if isinstance(value, BinaryContent):
        return reading.file(value, value.media_type, value.data)
    if isinstance(value, FileUrl | UploadedFile):
        return reading.file(value, getattr(value, "kind", ""))
    if isinstance(value, bytes | bytearray):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return reading.file(value, "application/octet-stream")
    if isinstance(value, Mapping):
        return {str(jsonable(key)): _data(item, reading) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_data(item, reading) for item in value]
    return jsonable(value)


def replaced(reading: Reading, replacement: Replacement) -> Any:
    """The content that stands in for what was read."""
    files = [file for file in reading.files if not isinstance(file, bytes | bytearray)]
    return [replacement.text, *files] if replacement.redacted and files else replacement.text


def definition_of(tool: ToolDefinition) -> Definition:
    returns = tool.return_schema if tool.include_return_schema else None
    return Definition(tool.name, tool.description or "", tool.parameters_json_schema, returns)


def redefined(tool: ToolDefinition, bare: Definition) -> ToolDefinition:
    return replace(
        tool,
        description=bare.description,
        parameters_json_schema=bare.parameters,
        return_schema=bare.returns,
    )
