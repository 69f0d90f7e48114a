"""The hooks of a LangChain agent. Each async one runs its twin's work off the event loop."""

import asyncio
import contextlib
import uuid
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ModelRequest,
    ModelResponse,
    hook_config,
)
from langchain.agents.middleware.types import OmitFromInput, PrivateStateAttr
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.config import get_config
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime
from langgraph.types import Command

from ..._engine.workers import off_loop
from ..._errors import EngineError
from .._base import Adapter
from .._run import Run
from ._calls import ModelCall, ToolCall
from ._history import history_of, last_users, rewritten
from ._others import claim, listen

_Update = dict[str, Any] | None
_ToolResult = ToolMessage | Command[Any]


def _newest(old: Any, new: Any) -> Any:
    """Lets agents that run side by side in one graph both write a key."""
    return new


class _State(AgentState[Any]):
    #: The conversation's id: the thread's, or a new one.
    tollhouse_conversation: NotRequired[Annotated[str, _newest]]
    #: The session as the run left it, and the same under Humanbound's name.
    tollhouse_session: NotRequired[Annotated[dict[str, Any], OmitFromInput, _newest]]
    humanbound_session: NotRequired[Annotated[dict[str, Any], OmitFromInput, _newest]]
    #: The ids of the user's messages that ended the run's input.
    tollhouse_prompts: NotRequired[Annotated[list[str | None], PrivateStateAttr]]
    #: The key of the latest model visit. It is empty until the run has one.
    tollhouse_visit: NotRequired[Annotated[str, PrivateStateAttr]]


class TollhouseMiddleware(Adapter, AgentMiddleware[_State, Any, Any]):
    """Screens all that an agent's model reads, and holds its tool calls to the action rules.

    Get one from `firewall.adapt_to("langchain")`, and put it last in the agent's middleware.
    """

    _framework = "langchain"
    _request_hook = "before_model"
    _tool_hook = "wrap_tool_call"
    _check_hook = "wrap_model_call"

    state_schema = _State

    def _recording(self) -> None:
        listen()

    def _run(self, state: Mapping[str, Any], config: Mapping[str, Any]) -> Run:
        # A graph that a tool starts has the tool's node in its namespace.
        outer = config.get("metadata", {}).get("langgraph_checkpoint_ns", "").split("|")[:-1]
        delegated = any(node.startswith("tools:") for node in outer)
        run = Run(self, _conversation(state, config), delegated, config.get("metadata"))
        claim(config, run)
        return run

    def before_agent(self, state: _State, runtime: Runtime[Any]) -> _Update:
        messages = state["messages"]
        return {
            "tollhouse_conversation": _conversation(state, get_config()),
            "tollhouse_prompts": [messages[i].id for i in last_users(messages)],
            "tollhouse_visit": "",
        }

    async def abefore_agent(self, state: _State, runtime: Runtime[Any]) -> _Update:
        return self.before_agent(state, runtime)

    @hook_config(can_jump_to=["end"])
    def before_model(self, state: _State, runtime: Runtime[Any]) -> _Update:
        run, messages = self._run(state, get_config()), state["messages"]
        first, key = not state.get("tollhouse_visit"), uuid.uuid4().hex
        run.enter("model", key)
        prompts, given = last_users(messages) if first else None, state.get("tollhouse_prompts", ())
        # Such as a summary, which earlier middleware has put there since the run began.
        written = [i for i in prompts or () if messages[i].id not in given]
        outcome = run.screen.history(history_of(messages, written), key, prompts=prompts)
        changed = rewritten(messages, outcome)
        update: dict[str, Any] = {"tollhouse_visit": key}
        if outcome.rejection:
            run.exit(key, "REJECTED")
            changed.append(AIMessage(outcome.rejection))
            update["jump_to"] = "end"
            if state.get("structured_response") is not None:
                update["structured_response"] = None  # it answered an earlier turn
        return update | ({"messages": changed} if changed else {})

    @hook_config(can_jump_to=["end"])
    async def abefore_model(self, state: _State, runtime: Runtime[Any]) -> _Update:
        return await off_loop(lambda: self.before_model(state, runtime))

    def after_agent(self, state: _State, runtime: Runtime[Any]) -> _Update:
        run = self._run(state, get_config())
        run.exit(state.get("tollhouse_visit", ""))
        run.journey.close("DONE")
        with contextlib.suppress(EngineError):
            if session := self.session(run.conversation_id):
                return {"tollhouse_session": session, "humanbound_session": session}
        return None

    async def aafter_agent(self, state: _State, runtime: Runtime[Any]) -> _Update:
        return await off_loop(lambda: self.after_agent(state, runtime))

    def wrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], ModelResponse[Any]],
    ) -> ModelResponse[Any]:
        call = ModelCall(self._run(request.state, get_config()), request)
        if isinstance(checked := call.before(), ModelResponse):
            return checked
        try:
            with call.making():
                response = handler(checked)
        except BaseException as error:
            call.failed(error)
            raise
        return call.after(response)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        call = ModelCall(self._run(request.state, get_config()), request)
        if isinstance(checked := await off_loop(call.before), ModelResponse):
            return checked
        try:
            with call.making():
                response = await handler(checked)
        except BaseException as error:
            await asyncio.shield(off_loop(partial(call.failed, error)))
            raise
        return await off_loop(lambda: call.after(response))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _ToolResult]
    ) -> Any:
        run = self._run(request.state, request.runtime.config)
        call = ToolCall(run, request)
        try:
            if refusal := call.before():
                return refusal
            with run.calling(call.key):
                result = handler(request)
        except BaseException as error:
            call.failed(error)
            raise
        return call.after(result)

    async def awrap_tool_call(
        self,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Awaitable[_ToolResult]],
    ) -> Any:
        run = self._run(request.state, request.runtime.config)
        call = ToolCall(run, request)
        try:
            if refusal := await off_loop(partial(call.before, asyncio.get_running_loop())):
                return refusal
            with run.calling(call.key):
                result = await handler(request)
        except BaseException as error:
            await asyncio.shield(off_loop(partial(call.failed, error)))
            raise
        return await off_loop(lambda: call.after(result))


def _conversation(state: Mapping[str, Any], config: Mapping[str, Any]) -> str:
    thread_id = config.get("configurable", {}).get("thread_id")
    if thread_id not in (None, ""):
        return str(thread_id)
    return str(state.get("tollhouse_conversation") or uuid.uuid4())
