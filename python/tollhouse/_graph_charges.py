"""Charges the LangChain model calls of a recorded run, and holds them to the budget."""

import json
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult

from ._errors import BudgetExceeded, EngineError
from ._graph_visits import Run
from .integrations._journey import _BYTES_PER_TOKEN, _OUTPUT_TOKENS, _TOKENS_PER_FILE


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


@dataclass
class _Call:
    key: str
    provider: str
    model: str
    reservation: str | None = None
    metered: Metered | None = None


class Charges(BaseCallbackHandler):
    raise_error = True  # a refusal must stop the call

    def __init__(self, run: Run) -> None:
        self._run, self._recorder = run, run.recorder
        self._calls: dict[UUID, _Call] = {}
        # Reserving waits for the engine, so LangChain must take it off the event loop.
        self.run_inline = self._recorder._budgeted is False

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
        elif self._recorder._has_budget():
            most = metadata.get("ls_max_tokens") or params.get("max_tokens")
            call.reservation = self._reserve(
                provider=call.provider,
                model=call.model,
                input_tokens=sum(map(_tokens, [*prompt, params.get("tools")])),
                output_tokens=most if isinstance(most, int) and most > 0 else _OUTPUT_TOKENS,
            )
        self._calls[run_id] = call

    def _reserve(self, **estimate: object) -> str | None:
        thread_id = self._run.thread_id
        try:
            grant = self._recorder._reserve(thread_id, estimate)
        except EngineError as error:
            reason = f"the budget could not be checked, so the model was not called: {error}"
            raise BudgetExceeded(reason, "unavailable", thread_id) from None
        if not grant["granted"]:
            raise BudgetExceeded(grant["reason"], grant["code"], thread_id)
        return grant["id"] or None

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
            self._recorder._release(self._run.thread_id, call.reservation)

    def _charge(self, call: _Call, response: LLMResult | None) -> None:
        message = _message(response)
        if call.metered:
            call.metered.billed, call.metered.reply = True, message
            return
        said = getattr(message, "response_metadata", None) or {}
        usage = getattr(message, "usage_metadata", None)
        if not usage and response and response.llm_output:
            usage = response.llm_output.get("token_usage")
        receipt = self._recorder._charge(
            self._run.thread_id,
            said.get("id") or getattr(message, "id", None),
            key=call.key,
            provider=call.provider,
            model=said.get("model_name") or call.model,
            usage=usage or None,
            reservation=call.reservation,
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


def _tokens(part: object) -> int:
    """Guess high. An image or file is billed by its size in pixels or pages, not in base64."""
    if not part:
        return 0
    if isinstance(part, dict) and part.get("type") in ("image", "image_url", "audio", "file"):
        return _TOKENS_PER_FILE
    text = part if isinstance(part, str) else json.dumps(part, default=str, skipkeys=True)
    return len(text.encode("utf-8", "replace")) // _BYTES_PER_TOKEN + 4
