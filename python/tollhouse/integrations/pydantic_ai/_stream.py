"""Filters a streamed reply where it leaves the model, which is ahead of every way to watch it."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Container
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any, cast

from pydantic_ai.messages import (
    ModelResponse,
    ModelResponseStreamEvent,
    PartDeltaEvent,
    PartEndEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ThinkingPartDelta,
    ToolCallPart,
    ToolCallPartDelta,
)
from pydantic_ai.models import Model, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel

from ..._engine.workers import off_loop
from .._replies import ReplyFilter

#: Makes a call's filter. With it come the names of the tools whose arguments are the reply.
NewFilter = Callable[[], tuple[ReplyFilter | None, Container[str]]]

_WITH_WORDS = TextPart | ThinkingPart | ToolCallPart


class FilteredModel(WrapperModel):
    def __init__(self, wrapped: Model, new_filter: NewFilter) -> None:
        super().__init__(wrapped)
        self._new_filter = new_filter

    @asynccontextmanager
    async def request_stream(self, *args: Any, **options: Any) -> AsyncGenerator[StreamedResponse]:
        async with self.wrapped.request_stream(*args, **options) as stream:
            texts, outputs = self._new_filter()
            yield cast(StreamedResponse, _Filtered(stream, texts, outputs)) if texts else stream


class _Filtered:
    """The model's own stream in all but its words, which are only what may be shown so far."""

    _stream: StreamedResponse
    _texts: ReplyFilter
    _outputs: Container[str]
    #: By index, each part as it has been shown, or None for a call that is left as it is.
    _shown: dict[int, Any]
    _events: AsyncIterator[ModelResponseStreamEvent]

    def __init__(
        self, stream: StreamedResponse, texts: ReplyFilter, outputs: Container[str]
    ) -> None:
        vars(self).update(
            _stream=stream, _texts=texts, _outputs=outputs, _shown={}, _events=self._filter()
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._stream, name, value)

    def __aiter__(self) -> AsyncIterator[ModelResponseStreamEvent]:
        return self._events

    def get(self) -> ModelResponse:
        response, shown = self._stream.get(), (self._shown[i] for i in sorted(self._shown))

        def as_shown(part: Any) -> Any:
            unseen = _saying(part, "") if self._is_filtered(part) else None
            like = next(shown, unseen)
            return _saying(part, _words(like)) if like else part

        parts = [as_shown(p) if isinstance(p, _WITH_WORDS) else p for p in response.parts]
        return replace(response, parts=parts)

    def _is_filtered(self, part: Any) -> bool:
        return not isinstance(part, ToolCallPart) or part.tool_name in self._outputs

    async def _write(self, index: int, holder: Any) -> Any:
        """Return a part or a delta with what may be shown of its words."""
        if not (words := _words(holder)):
            return holder
        if isinstance(words, dict):
            return _saying(holder, await off_loop(partial(self._texts.write_data, words)))
        return _saying(holder, await off_loop(partial(self._texts.write, index, words)))

    async def _close(self, index: int) -> list[PartDeltaEvent]:
        """Return the event for what was held back of a part, if anything was."""
        if not (held := await off_loop(partial(self._texts.write, index, "", last=True))):
            return []
        part = self._shown[index]
        delta = _saying(_DELTAS[part.part_kind], held)
        self._shown[index] = delta.apply(part)
        return [PartDeltaEvent(index=index, delta=delta)]

    async def _filter(self) -> AsyncIterator[ModelResponseStreamEvent]:
        async for event in self._stream:
            match event:
                case PartStartEvent(index=i, part=part) if isinstance(part, _WITH_WORDS):
                    if self._shown.get(i):  # it starts anew
                        await self._close(i)
                    shown = await self._write(i, part) if self._is_filtered(part) else None
                    self._shown[i], event = shown, replace(event, part=shown or part)
                case PartDeltaEvent(index=i, delta=delta) if self._shown.get(i):
                    shown = await self._write(i, delta)
                    if words := _words(shown):
                        plain = _saying(_DELTAS[self._shown[i].part_kind], words)
                        self._shown[i] = plain.apply(self._shown[i])
                    event = replace(event, delta=shown)
                case PartEndEvent(index=i, part=part) if self._shown.get(i):
                    for held in await self._close(i):
                        yield held
                    event = replace(event, part=_saying(part, _words(self._shown[i])))
            yield event
        for i in self._texts.open_parts():  # a part may have gone on after its end
            for held in await self._close(i):
                yield held


_DELTAS = {
    "text": TextPartDelta(""),
    "thinking": ThinkingPartDelta(),
    "tool-call": ToolCallPartDelta(),
}


def _field(holder: object) -> str:
    """The one in which a part or a delta has its words."""
    return next(n for n in ("content", "args", "content_delta", "args_delta") if hasattr(holder, n))


def _words(holder: object) -> Any:
    return getattr(holder, _field(holder))


def _saying(holder: Any, words: object) -> Any:
    return replace(holder, **{_field(holder): words})
