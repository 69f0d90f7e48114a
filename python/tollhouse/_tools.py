"""Lists the tools of a Pydantic AI agent or toolset, a LangChain agent, or a list."""

import asyncio
import inspect
import sys
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import Any

Schema = dict[str, Any]


def tool_schemas(source: object) -> list[Schema]:
    """The name, description and parameters of each tool, as a model would be told them."""
    found: dict[str, Schema] = {}
    for name, description, parameters in _tools(source):
        schema = {"name": name, "description": description or "", "parameters": parameters}
        found.setdefault(name, schema)
    return list(found.values())


def _is(source: object, module: str, name: str) -> bool:
    """Without importing a framework: whoever made the object has done that."""
    return isinstance(source, getattr(sys.modules.get(module), name, ()))


def _tools(source: Any) -> Iterator[tuple[str, str | None, Schema]]:
    if isinstance(source, list | tuple):
        for tool in source:
            yield from _tools(tool)
    elif isinstance(source, Mapping) and "name" in (fields := source.get("function", source)):
        schema = fields.get("parameters") or fields.get("input_schema") or {}
        yield fields["name"], fields.get("description"), schema
    elif _is(source, "pydantic_ai.agent", "AbstractAgent"):
        yield from _tools(list(source.toolsets))
    elif _is(source, "pydantic_ai.toolsets", "FunctionToolset"):
        yield from _tools(list(source.tools.values()))
    elif _is(source, "pydantic_ai.toolsets", "AbstractToolset"):
        yield from _tools(asyncio.run(_listed(source)))
    elif _is(source, "pydantic_ai.tools", "Tool"):
        yield from _tools(source.tool_def)
    elif _is(source, "pydantic_ai.tools", "ToolDefinition"):
        yield source.name, source.description, source.parameters_json_schema
    elif _is(source, "langchain_core.tools", "BaseTool"):
        from langchain_core.utils.function_calling import convert_to_openai_tool

        yield from _tools(convert_to_openai_tool(source))
    elif _is(source, "langgraph.pregel", "Pregel"):
        for node in source.nodes.values():
            yield from _tools(list(getattr(node.bound, "tools_by_name", {}).values()))
    elif inspect.isroutine(source):
        yield from _tools(_as_tool(source))
    else:
        raise ValueError(
            f"a {type(source).__name__} is not an agent or a tool: "
            "name a Pydantic AI agent, a LangChain agent or a list of tools"
        )


async def _listed(toolset: Any) -> list[Any]:
    """Ask a toolset that renames or fetches its tools, such as an MCP server's."""
    from pydantic_ai import RunContext, RunUsage
    from pydantic_ai.models.test import TestModel

    ctx = RunContext(deps=None, model=TestModel(), usage=RunUsage())
    toolset = await toolset.for_run(ctx)
    async with toolset:
        tools = await (await toolset.for_run_step(ctx)).get_tools(ctx)
    return [tool.tool_def for tool in tools.values()]


def _as_tool(function: Any) -> object:
    """The framework knows which of a function's parameters are its own, and not the model's."""
    if "pydantic_ai" in sys.modules or not find_spec("langchain_core"):
        from pydantic_ai import Tool

        return Tool(function)
    from langchain_core.tools import StructuredTool

    return StructuredTool.from_function(function, description=inspect.getdoc(function) or "")
