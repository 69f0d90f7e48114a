"""Action rules before an output function runs, since Pydantic AI gives it no tool hooks."""

import inspect
import json
from dataclasses import is_dataclass
from typing import Any

from pydantic import BaseModel
from pydantic_ai import RunContext
from pydantic_ai.output import OutputContext
from typing_extensions import is_typeddict

from ..._screen.rules import Rules
from ._deferral import outputs_of


def calls_of(
    rules: Rules, ctx: RunContext[Any], context: OutputContext, output: Any, written: object
) -> list[tuple[str, object]]:
    """The names under which an output's function is authorized, each with its arguments.

    `written` is the output as the model wrote it.
    """
    functions = list(filter(inspect.isroutine, outputs_of(getattr(ctx.agent, "output_type", ()))))
    name, schema = context.function_name, context.object_def and context.object_def.json_schema
    whole = _is_record(context.output_type)
    if not name and schema:  # one of several, which the model chose by its "kind"
        kind, schema = _branch(schema, written)
        name, whole = _function_named(kind, functions), _is_record(type(output))
    fields = list(schema.get("properties", ())) if schema else _text_parameter(name, functions)
    args = {fields[0]: output} if len(fields) == 1 and not whole else output

    names = [name or "", context.tool_call.tool_name if context.tool_call else ""]
    names = list(dict.fromkeys(filter(None, names)))
    # Each name that the policy spells out holds. A pattern must not count the call twice.
    spelt = [each for each in names if each in rules.written]
    ruled = spelt or [each for each in names if rules.of(each)][:1] or names[:1]
    return [(each, args) for each in ruled]


def _is_record(kind: object) -> bool:
    """A function whose one parameter is a record declares that record's fields as its own."""
    model = isinstance(kind, type) and issubclass(kind, BaseModel)
    return model or is_dataclass(kind) or is_typeddict(kind)


def _branch(schema: dict[str, Any], written: Any) -> tuple[str, dict[str, Any]]:
    if isinstance(written, str):  # perhaps in a Markdown fence
        written = json.JSONDecoder().raw_decode(written, written.index("{"))[0]
    kind = written["result"]["kind"]
    branches = [each["properties"] for each in schema["properties"]["result"]["anyOf"]]
    return kind, next(each["data"] for each in branches if each["kind"]["const"] == kind)


def _function_named(kind: str, functions: list[Any]) -> str:
    """A function that takes one record goes by that record's name."""
    if kind not in [function.__name__ for function in functions]:
        for function in functions:
            hints = [each.annotation for each in inspect.signature(function).parameters.values()]
            if kind in [getattr(hint, "__name__", hint) for hint in hints]:
                return str(function.__name__)
    return kind


def _text_parameter(name: str | None, functions: list[Any]) -> list[str]:
    for function in functions:
        if function.__name__ == name:
            return list(inspect.signature(function).parameters)[-1:]
    return ["input"]


def filtered_outputs(rules: Rules, ctx: RunContext[Any], tools: list[str]) -> set[str]:
    """The output tools whose arguments are the reply: all but those that may take a credential."""
    outputs = outputs_of(getattr(ctx.agent, "output_type", ()))
    names = (output.__name__ for output in outputs if inspect.isroutine(output))
    functions = tuple(filter(rules.takes_secrets, names))
    return {
        tool
        for tool in tools
        if not (rules.takes_secrets(tool) or tool.endswith(functions))
        and not (functions and len(tools) == 1)
    }
