"""One model call or tool call of a LangChain agent, before and after it is made."""

import asyncio
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from ..._errors import EngineError
from ..._record.chat_calls import Meter, meter
from .._pieces import Piece, Reading, Size, as_text, jsonable
from .._run import Run
from ._approvals import refusal
from ._asides import asides_of, swapped
from ._content import REFUSED, changed, pieces_of
from ._history import definition_of, history_of, readable_messages, readable_tools
from ._reply import MessageFilter
from ._stream import chosen, filtered, reply_filter


def failed(run: Run, key: str, error: BaseException) -> None:
    """No hook follows an error, so the last call to end closes the task."""
    if isinstance(error, GraphBubbleUp):
        return _leave(run, key, "WAITING" if isinstance(error, GraphInterrupt) else "")
    run.calls.failure = type(error).__name__, key
    _leave(run, key, "FAILED", type(error).__name__)


def _leave(run: Run, key: str, status: str = "", note: str = "") -> None:
    run.exit(key, status, note)
    if run.calls.failure and not run.calls.open:
        run.journey.close("FAILED", *run.calls.failure)


class ModelCall:
    def __init__(self, run: Run, request: ModelRequest[Any]) -> None:
        self._run, self._request = run, request
        self._key = str(request.state.get("tollhouse_visit") or uuid.uuid4().hex)
        self._reservation, self._meter = "", Meter(run.journey.thread_id)
        self._filter = run.screen.reply_filter()
        self._tools: list[str] = []

    def before(self) -> ModelRequest[Any] | ModelResponse[Any]:
        """Return what the model may read, or the response that takes its place."""
        run, request, key = self._run, self._request, self._key
        run.enter("model", key)
        try:
            definitions = [definition_of(tool) for tool in request.tools]
            self._tools = [definition["name"] for definition in definitions]
            outcome = run.screen.history(history_of(request.messages), key, definitions=definitions)
            if outcome.rejection:
                _leave(run, key, "REJECTED")
                return ModelResponse([AIMessage(outcome.rejection)])
            model = filtered(request.model) if self._filter else request.model
            if run.journey.budgeted():
                self._reserve(chosen(model), outcome.size)
        except Exception as error:
            failed(run, key, error)
            raise
        messages = readable_messages(request.messages, outcome)
        if written := run.calls.reasoning:
            messages = [swapped(message, written) for message in messages]
        tools = readable_tools(request.tools, outcome)
        return request.override(model=model, messages=messages, tools=tools)

    def _is_output(self, call: str) -> bool:
        return self._request.response_format is not None and call not in self._tools

    def _reserve(self, model: Any, size: Size) -> None:
        system = self._request.system_message
        # Every chat model names itself this way for tracing.
        about: dict[str, Any] = getattr(model, "_get_ls_params", dict)()
        provider, name = (str(about.get(key) or "") for key in ("ls_provider", "ls_model_name"))
        size = size.plus(piece.as_json() for piece in (pieces_of(system) if system else ()))
        tiers = {key: getattr(model, key, None) for key in ("service_tier", "speed")}
        settings = about | tiers | self._request.model_settings
        self._reservation = self._run.journey.reserve(provider, name, size, settings)

    @contextmanager
    def making(self) -> Iterator[None]:
        token = meter.set(self._meter if self._run.journey.recorded else None)
        messages = MessageFilter(self._filter, self._is_output) if self._filter else None
        filtering = reply_filter.set(messages)
        try:
            yield
        finally:
            reply_filter.reset(filtering)
            meter.reset(token)

    def after(self, response: ModelResponse[Any]) -> ModelResponse[Any]:
        self._settle()
        if self._filter and self._filter.withheld and self._request.response_format is not None:
            # No notice fits the schema, and LangChain would call the model again and again.
            error = EngineError("the structured response could not be checked for leaks: retry")
            failed(self._run, self._key, error)
            raise error
        result = [self._replied(message) for message in response.result]
        _leave(self._run, self._key)
        return replace(response, result=result)

    def _replied(self, message: BaseMessage) -> BaseMessage:
        screen = self._run.screen
        pieces = pieces_of(message)
        if not isinstance(message, AIMessage):
            screen.vouch(*pieces)  # LangChain's receipt for the model's structured output
            return message
        asides = dict(enumerate(asides_of(message), len(pieces)))
        outputs = (call["args"] for call in message.tool_calls if self._is_output(call["name"]))
        more = [Piece("reasoning", Reading([text])) for text in asides.values()]
        more += [Piece("assistant", Reading([as_text(jsonable(args))])) for args in outputs]
        changes = screen.reply([*pieces, *more], self._key, self._filter)
        message = swapped(message, {asides[i]: changes[i].text for i in changes.keys() & asides})
        return changed(message, {i: change for i, change in changes.items() if i < len(pieces)})

    def failed(self, error: BaseException) -> None:
        self._settle()
        failed(self._run, self._key, error)

    def _settle(self) -> None:
        """Inner middleware may have made more calls than the one that was reserved."""
        bills = self._meter.bills()
        for bill in bills[:-1]:
            self._run.journey.settle(self._key, bill, "")
        self._run.journey.settle(self._key, bills[-1] if bills else None, self._reservation)


class ToolCall:
    def __init__(self, run: Run, request: ToolCallRequest) -> None:
        self._run, self._request, self._call = run, request, request.tool_call
        task = request.runtime.config.get("metadata", {}).get("langgraph_checkpoint_ns")
        #: The same when an interrupted call resumes.
        self.key = f"{self._call['id']}@{task}"

    def before(self, loop: asyncio.AbstractEventLoop | None = None) -> ToolMessage | None:
        """Return what the model is told instead, if the tool may not run."""
        run, name = self._run, self._call["name"]
        run.enter(name, self.key, parallel=True)
        notice = refusal(run, self._request, self.key, loop)
        if notice is None:
            return None
        _leave(run, self.key, "DENIED")
        return ToolMessage(
            notice,
            name=name,
            tool_call_id=self._call["id"],
            status="error",
            response_metadata={REFUSED: True},
        )

    def after(self, result: Any) -> Any:
        result = self._screened(result)
        _leave(self._run, self.key)
        return result

    def failed(self, error: BaseException) -> None:
        if isinstance(error, GraphInterrupt):
            self._run.pause(self.key, self._call["name"])
        failed(self._run, self.key, error)

    def _screened(self, result: Any) -> Any:
        if isinstance(result, list):
            return [self._screened(item) for item in result]
        if isinstance(result, BaseMessage):
            return self._message(result)
        # The last check finds the messages in an update of any other shape.
        if isinstance(result, Command) and isinstance(update := result.update, dict):
            messages = update.get("messages")
            # An update for a parent graph usually repeats this agent's history.
            if isinstance(messages, list):
                known = {
                    message.id for message in self._request.state.get("messages", ()) if message.id
                }
                screened = [
                    message if message.id in known else self._message(message)
                    for message in convert_to_messages(messages)
                ]
                return replace(result, update=update | {"messages": screened})
        return result

    def _message(self, message: BaseMessage) -> BaseMessage:
        call, tool, changes = self._call, self._request.tool, {}
        for i, piece in enumerate(pieces_of(message)):
            if piece.role in ("system", "call"):
                continue
            piece.role = "outside" if piece.role in ("user", "agent") else piece.role
            piece.tool, piece.args = call["name"], call["args"]
            piece.description = tool.description if tool else ""
            if change := self._run.screen.result(piece, self.key):
                changes[i] = change
        return changed(message, changes)
