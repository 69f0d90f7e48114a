"""Prints an agent's tools as JSON, from which `tollhouse init` drafts action rules.

    python -m tollhouse.tool_schemas shop.agent:agent > tools.json

The attribute is a Pydantic AI agent or toolset, a LangChain agent, or a list of tools.
"""

import argparse
import asyncio
import contextlib
import inspect
import json
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import Any

__all__ = ["tool_schemas"]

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


def _main() -> int:
    parser = argparse.ArgumentParser(
        "python -m tollhouse.tool_schemas", description="Print an agent's tools as JSON."
    )
    parser.add_argument("source", metavar="MODULE:ATTRIBUTE", help="an agent or a list of tools")
    source = parser.parse_args().source
    if ":" not in source:
        parser.error(f"{source!r} names no attribute: write it as in shop.agent:agent")
    try:
        # What the module prints as it loads must stay out of the JSON.
        with contextlib.redirect_stdout(sys.stderr):
            schemas = tool_schemas(pkgutil.resolve_name(source))
    except Exception as error:
        parser.error(f"cannot read the tools of {source}: {type(error).__name__}: {error}")
    print(json.dumps(schemas, indent=2))
    return 0


if __name__ == "__main__":
    sys.exit(_main())
