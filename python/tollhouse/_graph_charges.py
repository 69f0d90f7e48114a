"""Charges the LangChain model calls of a recorded run, and holds them to the budget."""

import json
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult

from . import _budget
from ._client import utf8
from ._graph_visits import Run


@dataclass
class Metered:
    """A call that the middleware reserves and charges, so the recorder only says what it heard."""

    thread_id: str
    #: Any further call meanwhile is made by inner middleware, and is the recorder's to charge.
    begun: bool = False
    #: Whether the provider will bill it, and what came of the reply.
    billed: bool = False
    reply: BaseMessage | None = None


metered: ContextVar[Metered | None] = ContextVar("tollhouse_metered", default=None)


class Bill(NamedTuple):
    provider: str
    model: str
    usage: dict[str, Any] | None
    id: str


def bill_of(reply: BaseMessage | None, provider: str, model: str) -> Bill:
    """What a reply says of its own cost, with the model that was asked as the default."""
    said = reply.response_metadata if reply else {}
    return Bill(
        said.get("model_provider") or provider,
        said.get("model_name") or said.get("model") or model,
        getattr(reply, "usage_metadata", None),
        said.get("id") or (reply and reply.id) or "",
    )


@dataclass
class _Call:
    key: str
    provider: str
    model: str
    reservation: str = ""
    metered: Metered | None = None


class Charges(BaseCallbackHandler):
    raise_error = True  # a refusal must stop the call

    def __init__(self, run: Run) -> None:
        self._run, self._records = run, run.records
        self._calls: dict[UUID, _Call] = {}
        # Reserving waits for the engine, so LangChain must take it off the event loop.
        self.run_inline = self._records.budgeted is False

    @property
    def ignore_chain(self) -> bool:
        return True

    def on_chat_model_start(
        self, serialized: dict[str, Any], messages: list[list[BaseMessage]], **event: Any
    ) -> None:
        self._start([part for batch in messages for m in batch for part in _parts(m)], **event)

    def on_llm_start(self, serialized: dict[str, Any], prompts: list[str], **event: Any) -> None:
        self._start(prompts, **event)

    def _start(
        self,
        prompt: Sequence[object],
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        metadata: dict[str, Any] | None = None,
        invocation_params: dict[str, Any] | None = None,
        **event: Any,
    ) -> None:
        if (key := self._run.key_of(parent_run_id)) is None:
            return
        metadata, params = metadata or {}, invocation_params or {}
        model = metadata.get("ls_model_name") or params.get("model") or params.get("_type")
        call = _Call(key, str(metadata.get("ls_provider") or ""), str(model or "unknown"))
        theirs = metered.get()
        if theirs and not theirs.begun and theirs.thread_id == self._run.thread_id:
            call.metered, theirs.begun = theirs, True
        elif self._records.has_budget():
            most = metadata.get("ls_max_tokens") or params.get("max_tokens")
            parts = [part for part in (*prompt, params.get("tools")) if part]
            texts = [_text(part) for part in parts if not _is_file(part)]
            size, files = len(utf8("\n".join(texts))), len(parts) - len(texts)
            estimate = _budget.estimate(call.provider, call.model, size, files, most)
            ask = partial(self._records.reserve, self._run.thread_id, estimate)
            call.reservation = _budget.granted(self._run.thread_id, ask)
        self._calls[run_id] = call

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **event: Any) -> None:
        if call := self._calls.pop(run_id, None):
            self._charge(call, response)

    def on_llm_error(
        self, error: BaseException, *, run_id: UUID, response: LLMResult | None = None, **event: Any
    ) -> None:
        if not (call := self._calls.pop(run_id, None)):
            return
        message = _message(response)
        begun = message and (message.content or getattr(message, "tool_call_chunks", None))
        if begun or not isinstance(error, Exception):  # the provider bills a call that is cut off
            self._charge(call, response)
        elif call.metered:
            call.metered.begun = False  # a retry takes its place
        elif call.reservation:
            self._records.release(self._run.thread_id, call.reservation)

    def _charge(self, call: _Call, response: LLMResult | None) -> None:
        message = _message(response)
        if call.metered:
            call.metered.billed, call.metered.reply = True, message
            return
        bill = bill_of(message, call.provider, call.model)
        output = (response and response.llm_output) or {}
        receipt = self._records.charge(
            self._run.thread_id,
            bill.id,
            key=call.key,
            provider=bill.provider,
            model=bill.model,
            usage=bill.usage or output.get("token_usage") or None,
            reservation=call.reservation or None,
        )
        if call.reservation:  # or another task's next call would be weighed against the estimate
            self._run.outbox.wait(receipt)


def _message(response: LLMResult | None) -> BaseMessage | None:
    generations = [each for batch in response.generations for each in batch] if response else []
    return getattr(generations[0], "message", None) if generations else None


def _parts(message: BaseMessage) -> list[object]:
    content = message.content
    return [
        *([content] if isinstance(content, str) else content),
        getattr(message, "tool_calls", 0),
    ]


def _is_file(part: object) -> bool:
    return isinstance(part, dict) and part.get("type") in ("image", "image_url", "audio", "file")


def _text(part: object) -> str:
    return part if isinstance(part, str) else json.dumps(part, default=str, skipkeys=True)
