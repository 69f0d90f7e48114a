"""Action rules before a Pydantic AI tool runs, with deferred tools for `ask`."""

import contextvars
from dataclasses import is_dataclass
from typing import Any

from pydantic import BaseModel
from pydantic_ai import DeferredToolRequests, RunContext
from pydantic_ai.exceptions import ApprovalRequired, SkipToolExecution
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart, ToolReturnPart
from pydantic_ai.tools import ToolDefinition, ToolDenied

from .._run import Run
from .._screening import NOBODY

_KEY = "tollhouse_approval"


def authorize(
    run: Run,
    ctx: RunContext[Any],
    call: ToolCallPart,
    tool: ToolDefinition,
    args: Any,
    key: str,
    can_ask: bool,
) -> None:
    """Return if the tool may run, and otherwise raise what stops it."""
    asker = next((m for m in reversed(ctx.messages) if isinstance(m, ModelResponse)), None)
    # The id rides on the history, which outlives this process. Only the engine can make one.
    kept = (asker.metadata or {}) if asker else {}
    slot, approval = f"{_KEY}:{call.tool_call_id}", ""
    if ctx.tool_call_approved:
        given = ctx.tool_call_metadata if isinstance(ctx.tool_call_metadata, dict) else {}
        known = run.calls.approvals.pop(call.tool_call_id, "")
        approval = str(kept.get(slot) or given.get(_KEY) or known)
    run.attempt(key, call.tool_name, ctx.tool_call_approved)
    decision = run.authorize(
        call.tool_name, _as_declared(args, tool), call.tool_call_id, key, approval, can_ask
    )
    if decision.action == "ask":
        run.calls.approvals[call.tool_call_id] = decision.approval
        if asker:
            asker.metadata = {**(asker.metadata or {}), slot: decision.approval}
        raise ApprovalRequired(
            {_KEY: decision.approval, "rule": decision.rule, "reason": decision.explanation}
        )
    if decision.action != "pass":
        run.refused.add(call.tool_call_id)
        raise SkipToolExecution(ToolDenied(decision.replacement))


def declined(run: Run, messages: list[ModelMessage]) -> list[tuple[ToolReturnPart, str]]:
    """The calls to which a person has just said no, each with its approval id. No hook tells."""
    results: list[ToolReturnPart] = []
    for message in reversed(messages):
        if isinstance(message, ModelResponse):
            kept = message.metadata or {}
            return [(p, str(kept[k])) for p in results if (k := f"{_KEY}:{p.tool_call_id}") in kept]
        results += [
            part
            for part in message.parts
            if isinstance(part, ToolReturnPart)
            and part.outcome == "denied"
            and part.content != NOBODY
            and part.tool_call_id not in run.refused
        ]
    return []


def unanswerable(requests: DeferredToolRequests) -> dict[str, Any]:
    """Denials for our questions, when no handler took them and the run cannot end on them."""
    ours = [c for c in requests.approvals if _KEY in requests.metadata.get(c.tool_call_id, ())]
    return {call.tool_call_id: ToolDenied(NOBODY) for call in ours}


def _as_declared(args: dict[str, Any], tool: ToolDefinition) -> object:
    """A tool whose one parameter is an object declares that object's fields as its own."""
    if len(args) == 1:
        [(name, value)] = args.items()
        fields = tool.parameters_json_schema.get("properties")
        whole = isinstance(value, BaseModel | dict) or is_dataclass(value)
        if whole and fields and name not in fields:
            return value
    return args


def inside_a_tool() -> bool:
    """True also when the agent that owns the tool has no firewall."""
    ambient = contextvars.copy_context().values()
    return any(isinstance(each, RunContext) and each.tool_name for each in ambient)
