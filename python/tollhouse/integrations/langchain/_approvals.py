"""Action rules before a LangChain tool runs, with LangGraph's interrupt for `ask`."""

import asyncio
from typing import Any

from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import interrupt

from ...guard import Decision
from .._run import Run
from .._screening import DECLINED


def refusal(
    run: Run, request: ToolCallRequest, key: str, loop: asyncio.AbstractEventLoop | None
) -> str | None:
    """What the model is told if the tool may not run. Asking raises GraphInterrupt."""
    call = request.tool_call
    saver = request.runtime.config.get("configurable", {}).get("__pregel_checkpointer")

    def authorize(approval: str = "") -> Decision:
        can_ask = saver is not None
        return run.authorize(call["name"], call["args"], call["id"] or "", key, approval, can_ask)

    # A resumed call runs from the top, and `interrupt` then hands out the answers so far.
    attempt, approval = run.attempt(key, call["name"], saver is not None), ""
    if not run.rules.of(call["name"]) and (decision := authorize()).action != "ask":
        return decision.replacement or None  # without reading the checkpoint
    shown = saver and _question_shown(saver, request, key, loop)
    if shown:
        attempt.answers, approval = shown["tollhouse"]["answers"], shown["tollhouse"]["approval"]
    answers = [interrupt(shown) for _ in range(attempt.answers)]
    if shown and not _approves(answers[-1]):
        run.decline(call["name"], call["id"] or "", key, approval)
        return DECLINED
    decision = authorize(approval)
    # An answer that is already there was given to some other question, so go on until none is.
    while decision.action == "ask":
        attempt.answers += 1
        interrupt(_question(request, key, decision, attempt.answers))
    return None if decision.action == "pass" else decision.replacement


def _question(
    request: ToolCallRequest, key: str, decision: Decision, answers: int
) -> dict[str, Any]:
    """In the shape of LangChain's human review, which approval screens already show."""
    name, args = request.tool_call["name"], request.tool_call["args"]
    return {
        "action_requests": [{"name": name, "args": args, "description": decision.explanation}],
        "review_configs": [{"action_name": name, "allowed_decisions": ["approve", "reject"]}],
        "tollhouse": {
            "rule": decision.rule,
            "approval": decision.approval,
            "answers": answers,
            "call": key,
        },
    }


def _question_shown(
    saver: Any, request: ToolCallRequest, key: str, loop: asyncio.AbstractEventLoop | None
) -> Any:
    """Our question as the checkpoint holds it. Its approval id is for what the person saw."""
    info = request.runtime.execution_info
    if not info:
        return None
    where = {
        "thread_id": request.runtime.config["configurable"].get("thread_id"),
        "checkpoint_ns": info.checkpoint_ns.rpartition("|")[0],
        "checkpoint_id": info.checkpoint_id,
    }
    if loop:
        reading = saver.aget_tuple({"configurable": where})
        saved = asyncio.run_coroutine_threadsafe(reading, loop).result()
    else:
        saved = saver.get_tuple({"configurable": where})
    for task_id, channel, written in (saved and saved.pending_writes) or ():
        if (task_id, channel) == (info.task_id, "__interrupt__"):
            for question in written if isinstance(written, list | tuple) else [written]:
                match question.value:
                    # The questions of an agent that the tool runs are held here too.
                    case {"tollhouse": {"call": call}} if call == key:
                        return question.value
    return None


def _approves(answer: object) -> bool:
    match answer:
        case {"decisions": [decision]} | {"type": decision}:
            return _approves(decision)
    return answer is True or answer == "approve"
