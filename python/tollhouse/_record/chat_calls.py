"""Hears of LangChain's model calls, and reads their bills."""

import json
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from .._engine.client import utf8
from .bills import Bill, with_facts

# Where a provider's own usage is kept, which says more than LangChain's, and what it must hold.
_OWN_USAGE = {
    "anthropic": ("usage", {"input_tokens", "output_tokens"}),
    "openai": ("token_usage", {"prompt_tokens", "completion_tokens"}),
}


@dataclass
class Call:
    #: Its bill, should nothing more be heard of it.
    bill: Bill
    #: What the model is sent: strings and content blocks.
    prompt: Sequence[object]
    parent: UUID | None
    #: The model's settings, and what LangChain says of them.
    settings: dict[str, Any]
    key: str = ""
    reservation: str = ""
    #: The first chunk of its stream, joined with those that report usage.
    streamed: Any = None

    def size(self) -> tuple[int, int]:
        """The bytes of text that the model is sent, and the number of files."""
        parts = [part for part in (*self.prompt, self.settings.get("tools")) if part]
        texts = [_text(part) for part in parts if not _is_file(part)]
        return len(utf8("\n".join(texts))), len(parts) - len(texts)


class Listener(BaseCallbackHandler):
    """Pairs the start of each call with its end."""

    def __init__(self) -> None:
        self.open: dict[UUID, Call] = {}

    def begin(self, call: Call) -> bool:
        """Report whether its end is wanted."""
        return True

    def end(self, call: Call, bill: Bill | None) -> None:
        """A call has no bill if the provider refused it, or LangChain's cache answered it."""
        raise NotImplementedError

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
        about = (invocation_params or {}) | (metadata or {})
        model = about.get("ls_model_name") or about.get("model") or about.get("_type")
        bill = Bill(str(about.get("ls_provider") or ""), str(model or "unknown"))
        if self.begin(call := Call(bill, prompt, parent_run_id, about)):
            self.open[run_id] = call

    def on_llm_new_token(
        self, token: Any, *, chunk: Any = None, run_id: UUID, **event: Any
    ) -> None:
        if (call := self.open.get(run_id)) and (message := getattr(chunk, "message", None)):
            if call.streamed is None:
                call.streamed = message
            elif message.usage_metadata:
                call.streamed += message

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **event: Any) -> None:
        if call := self.open.pop(run_id, None):
            self.end(call, _bill(call, _reply(response), response.llm_output or {}))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **event: Any) -> None:
        if call := self.open.pop(run_id, None):
            cut_off = call.streamed or not isinstance(error, Exception)  # which the provider bills
            self.end(call, _bill(call, call.streamed, {}) if cut_off else None)


class Meter(Listener):
    """Gathers the bills of the calls that the middleware wraps. A recorder leaves those alone."""

    run_inline = True

    def __init__(self, thread_id: str) -> None:
        super().__init__()
        self.thread_id = thread_id
        self._bills: list[Bill] = []

    def end(self, call: Call, bill: Bill | None) -> None:
        if bill:
            self._bills.append(bill)

    def bills(self) -> list[Bill]:
        """A call that never ended was cancelled, and the provider may bill it."""
        return [*self._bills, *(call.bill for call in self.open.values())]


#: While it is set, LangChain tells it of every call.
meter: ContextVar[Meter | None] = ContextVar("tollhouse_meter", default=None)
register_configure_hook(meter, inheritable=True)


def _bill(call: Call, reply: BaseMessage | None, output: dict[str, Any]) -> Bill | None:
    usage = getattr(reply, "usage_metadata", None)
    if usage and usage.get("total_cost") == 0:  # LangChain's mark on what its cache answers
        return None
    said = output | (reply.response_metadata if reply else {})
    for name in ("model_name", "model", "service_tier"):
        if isinstance(word := said.get(name), str) and word:
            # LangChain joins the strings of a stream's chunks, and some streams finish twice.
            said[name] = word[: (word + word).index(word, 1)]
    provider = said.get("model_provider") or call.bill.provider
    name, counts = _OWN_USAGE.get(provider, ("token_usage", None))
    if isinstance(own := said.get(name), dict) and (
        not usage or (counts and all(map(own.get, counts)))
    ):
        usage = own
    hosted = _hosted(reply) if reply and provider == "openai" else []
    return replace(
        call.bill,
        provider=provider,
        model=said.get("model_name") or said.get("model") or call.bill.model,
        usage=with_facts(usage, said, hosted) if usage else None,
        response_id=said.get("id") or (reply and reply.id) or "",
        words=(len(call.prompt), call.prompt[-2:], reply and _parts(reply)),
    )


def _hosted(reply: BaseMessage) -> list[str]:
    """The tools that OpenAI ran itself. Opening a page is no search."""
    blocks: Any = reply.content_blocks if isinstance(reply.content, list) else ()
    return [
        block.get("name", "image_generation")
        for block in blocks
        if block["type"] == "image"
        or (block["type"] == "server_tool_call" and _action(block) == "search")
    ]


def _action(block: dict[str, Any]) -> object:
    return (block.get("args") or {}).get("type", "search")


def _reply(response: LLMResult) -> BaseMessage | None:
    generations = [each for batch in response.generations for each in batch]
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
