"""The last check, over LangChain's messages and tools."""

from collections.abc import Mapping, Sequence
from typing import Any
from weakref import finalize

from langchain_core.messages import AIMessage, AnyMessage, ToolCall
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from .._definitions import Definition
from .._pieces import Piece, Reading, Replacement
from .._run import Run
from ._content import newest_first, piece_of, provider_results, replaced, role_of

# By the tool's id, since building a schema takes longer than screening it.
_definitions: dict[int, tuple[tuple[object, ...], Definition]] = {}


def screen_prompt(run: Run, messages: Sequence[AnyMessage], key: str) -> str | None:
    """Screen the user's messages that end the history, and return the notice if it is rejected."""
    prompts = []
    for i in reversed(range(len(messages))):
        if role_of(messages[i]) == "user":
            prompts.append(i)
        elif role_of(messages[i]) != "system":
            break
    notice = None
    for i in reversed(prompts):
        piece, last = piece_of(messages[i]), i == prompts[0]
        if piece and (last or piece.digest() not in run.memory.screened):
            notice = run.request(piece, newest_first(messages, i), key, start_run=last)
    return notice.text if notice else None


def cleaned(
    run: Run, messages: Sequence[AnyMessage], key: str, *, supplied: bool = False
) -> list[AnyMessage]:
    """The messages as the model may read them. One that may be read as it is stays itself."""
    calls: dict[str | None, ToolCall] = {}
    result = []
    for i, message in enumerate(messages):
        if isinstance(message, AIMessage):
            calls |= {call["id"]: call for call in message.tool_calls}
        found = provider_results(message)
        if found and (notice := run.check(found, newest_first(messages, i), key)):
            kept = Replacement(f"{notice.text}\n{message.text}")
            if (said := piece_of(message)) and said.digest() in run.memory.screened:
                run.clear(said, kept.text)
            message = replaced(message, found, kept)
        if piece := piece_of(message):
            if call := calls.get(piece.call_id):
                piece.tool, piece.args = call["name"], call["args"]
            if not piece.ran and not supplied:  # a client could forge the mark
                run.clear(piece)
            if piece.role == "user":
                # Other middleware may reword the user's message, or add one from anywhere.
                name = Piece("user", Reading([message.id or ""]), call_id="id")
                if supplied:
                    run.clear(name)
                piece.outside |= name.digest() not in run.memory.screened
            if notice := run.check(piece, newest_first(messages, i), key, supplied=supplied):
                message = replaced(message, piece, notice)
        result.append(message)
    return result


def definition_of(tool: Any) -> Definition | None:
    """None for a provider's own tool, which has only a type."""
    if isinstance(tool, Mapping):
        fields = tool.get("function", tool)
        schema = fields.get("parameters") or fields.get("input_schema") or {}
        if not (schema or fields.get("description")):
            return None
        return Definition(fields.get("name", ""), fields.get("description") or "", schema)
    if not isinstance(tool, BaseTool):
        return definition_of(convert_to_openai_tool(tool))
    state, known = (tool.name, tool.description, tool.args_schema), _definitions.get(id(tool))
    if not known:
        finalize(tool, _definitions.pop, id(tool), None)
    if not known or known[0] != state:
        definition = definition_of(convert_to_openai_tool(tool))
        known = state, definition or Definition(tool.name, tool.description, {})
        _definitions[id(tool)] = known
    return known[1]


def readable_tools(run: Run, tools: Sequence[Any], key: str) -> list[Any]:
    given = [definition_of(tool) for tool in tools]
    verdicts = iter(run.definitions([definition for definition in given if definition], key))
    kept = []
    for tool, was in zip(tools, given, strict=True):
        now = was and next(verdicts)
        if now is was:
            kept.append(tool)
        elif now and isinstance(tool, BaseTool):
            update = {"description": now.description, "args_schema": now.parameters}
            kept.append(tool.model_copy(update=update))
        elif now:
            bare = {"name": now.name, "description": now.description, "parameters": now.parameters}
            kept.append({"type": "function", "function": bare})
    return kept
