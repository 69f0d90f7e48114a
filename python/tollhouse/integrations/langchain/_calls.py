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

from ..._graph_charges import Metered, bill_of, metered
from .._pieces import Reading, as_text, jsonable
from .._run import Run
from ._approvals import refusal
from ._content import REFUSED, newest_first, piece_of, provider_results, read, replaced
from ._history import cleaned, definition_of, readable_tools


def failed(run: Run, key: str, error: BaseException) -> None:
    """No hook follows an error, so the last call to end closes the task."""
    if isinstance(error, GraphBubbleUp):
        return _leave(run, key, "WAITING" if isinstance(error, GraphInterrupt) else "")
    run.memory.failure = type(error).__name__
    _leave(run, key, "FAILED", run.memory.failure)


def _leave(run: Run, key: str, status: str = "", note: str = "") -> None:
    run.exit(key, status, note)
    if run.memory.failure and not run.memory.open:
        run.journey.close("FAILED", run.memory.failure)


class ModelCall:
    def __init__(self, run: Run, request: ModelRequest[Any]) -> None:
        self._run, self._request = run, request
        self._key = str(request.state.get("tollhouse_visit") or uuid.uuid4().hex)
        self._provider = self._model = self._reservation = ""
        self._heard = Metered(run.journey.thread_id)

    def before(self) -> ModelRequest[Any]:
        run, request, key = self._run, self._request, self._key
        run.enter("model", key)
        try:
            request = request.override(
                messages=cleaned(run, request.messages, key),
                tools=readable_tools(run, request.tools, key),
            )
            if run.journey.recorded or run.journey.budgeted():
                self._reserve(request)
        except Exception as error:
            failed(run, key, error)
            raise
        return request

    def _reserve(self, request: ModelRequest[Any]) -> None:
        # Every chat model names itself this way for tracing.
        about: dict[str, Any] = getattr(request.model, "_get_ls_params", dict)()
        self._provider = str(about.get("ls_provider") or "")
        self._model = str(about.get("ls_model_name") or "")
        if not self._run.journey.budgeted():
            return
        messages = [*filter(None, [request.system_message]), *request.messages]
        readings = [
            *(read(message.content) for message in messages),
            *(Reading([as_text(jsonable(getattr(m, "tool_calls", None)))]) for m in messages),
            *(tool.piece.reading for tool in map(definition_of, request.tools) if tool),
        ]
        limit = request.model_settings.get("max_tokens") or about.get("ls_max_tokens")
        self._reservation = self._run.journey.reserve(self._provider, self._model, readings, limit)

    @contextmanager
    def making(self) -> Iterator[None]:
        """Keep a recorder around this agent, which hears of the call too, from counting it."""
        token = metered.set(self._heard)
        try:
            yield
        finally:
            metered.reset(token)

    def after(self, response: ModelResponse[Any]) -> None:
        run = self._run
        for message in response.result:
            if piece := piece_of(message):
                run.clear(piece)
            if found := provider_results(message):
                run.check(found, newest_first(self._request.messages), self._key)
            if isinstance(message, AIMessage):
                self._charge(message)
        # Inner middleware may have dropped the first reply, which is billed all the same.
        reply = self._heard.reply
        if self._heard.billed and not (reply and reply.id in {m.id for m in response.result}):
            self._charge(reply)
        _leave(run, self._key)

    def _charge(self, message: BaseMessage | None) -> None:
        bill = bill_of(message, self._provider, self._model)
        # A call of unknown cost keeps its reservation until that expires.
        self._run.journey.charge(self._key, *bill, self._reservation if bill.usage else "")

    def failed(self, error: BaseException) -> None:
        if isinstance(answer := getattr(error, "ai_message", None), AIMessage):
            self._charge(answer)  # it came, but was not the structure that was asked for
        elif self._heard.billed:
            self._charge(self._heard.reply)  # a stream that broke off
        elif isinstance(error, Exception):
            self._run.journey.release(self._reservation)
        else:
            self._charge(None)  # cancelled, and the provider may bill it
        failed(self._run, self._key, error)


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
        notice = refusal(run, self._request, self.key, loop) if run.rules.apply_to(name) else None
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
            self._run.pause(self.key)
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
                known = {message.id for message in self._history() if message.id}
                screened = [
                    message if message.id in known else self._message(message)
                    for message in convert_to_messages(messages)
                ]
                return replace(result, update=update | {"messages": screened})
        return result

    def _history(self) -> list[BaseMessage]:
        return list(self._request.state.get("messages", ()))

    def _message(self, message: BaseMessage) -> BaseMessage:
        run, call, tool = self._run, self._call, self._request.tool
        if not (piece := piece_of(message)):
            return message
        piece.tool, piece.args = call["name"], call["args"]
        piece.description = tool.description if tool else ""
        replacement = run.result(piece, newest_first(self._history()), self.key)
        return replaced(message, piece, replacement) if replacement else message
