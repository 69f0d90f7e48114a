"""Filters a reply where it leaves the model, which is ahead of callbacks and `messages` streams."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import ContextVar
from functools import cache, partial, wraps
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables import RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.configurable import DynamicRunnable
from langgraph.config import get_config

from ..._engine.workers import off_loop
from ._reply import MessageFilter

_STATE = ("__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")

#: Set around a call of a model from `filtered`.
reply_filter: ContextVar[MessageFilter | None] = ContextVar("tollhouse_reply_filter", default=None)


def chosen(model: Any) -> Any:
    """The model that a configurable one stands for in this run."""
    if isinstance(model, DynamicRunnable):
        return model.prepare(get_config())[0]
    if type(model).__name__ == "_ConfigurableModel":  # which init_chat_model returns
        return model._model(get_config())
    return model


def filtered(model: Any) -> Any:
    """The same model, with its text going through `reply_filter`. Another kind is left as it is."""
    model = chosen(model)
    if isinstance(model, RunnableBindingBase):
        return model.model_copy(update={"bound": filtered(model.bound)})
    if isinstance(model, RunnableWithFallbacks):
        first, *others = map(filtered, model.runnables)
        return model.model_copy(update={"runnable": first, "fallbacks": others})
    if isinstance(model, BaseChatModel):
        plain: Any = type(model)
        twin: Any = object.__new__(_subclass(plain))
        for name in _STATE:  # shared, since a model may count its calls
            object.__setattr__(twin, name, getattr(model, name))
        return twin
    return model


@cache
def _subclass(plain: Any) -> type:
    """On a class, because binding tools may copy the model. Its name keeps the cache's keys."""
    members = {"__module__": plain.__module__, "__qualname__": plain.__qualname__}
    wrappers: dict[str, Callable[..., Any]] = {
        "_generate": _generate,
        "_agenerate": _agenerate,
        "_stream": _stream,
        "_astream": _astream,
    }
    # LangChain tells what a model can do from which of these it has, and what they take.
    for name, wrapper in wrappers.items():
        if (method := getattr(plain, name)) is not getattr(BaseChatModel, name):
            members[name] = wraps(method)(wrapper(method))
    subclass = type(plain)(plain.__name__, (plain,), members)
    for name in ("_stream_chat_model_events", "_astream_chat_model_events"):
        type.__setattr__(subclass, name, None)  # so that events are made from the chunks
    return subclass  # type: ignore[no-any-return]


def _generate(method: Callable[..., ChatResult]) -> Callable[..., ChatResult]:
    def generate(*args: Any, **options: Any) -> ChatResult:
        return _whole(method(*args, **options))

    return generate


def _agenerate(method: Callable[..., Any]) -> Callable[..., Any]:
    async def agenerate(*args: Any, **options: Any) -> ChatResult:
        return await off_loop(partial(_whole, await method(*args, **options)))

    return agenerate


def _stream(method: Callable[..., Any]) -> Callable[..., Iterator[ChatGenerationChunk]]:
    def stream(*args: Any, **options: Any) -> Iterator[ChatGenerationChunk]:
        for chunk in method(*args, **options):
            yield from _chunk(chunk)
        yield from _held()

    return stream


def _astream(method: Callable[..., Any]) -> Callable[..., AsyncIterator[ChatGenerationChunk]]:
    async def astream(*args: Any, **options: Any) -> AsyncIterator[ChatGenerationChunk]:
        async for chunk in method(*args, **options):
            for each in await off_loop(partial(_chunk, chunk)):
                yield each
        for each in await off_loop(_held):
            yield each

    return astream


def _whole(result: ChatResult) -> ChatResult:
    if messages := reply_filter.get():
        for generation in result.generations:
            generation.message = messages.whole(generation.message)
            generation.text = generation.message.text
    return result


def _chunk(chunk: ChatGenerationChunk) -> list[ChatGenerationChunk]:
    if not (messages := reply_filter.get()):
        return [chunk]
    *held, message = messages.chunk(chunk.message)
    return [*_chunks(held), chunk.model_copy(update={"message": message, "text": message.text})]


def _held() -> list[ChatGenerationChunk]:
    return _chunks(messages.held(but=set())) if (messages := reply_filter.get()) else []


def _chunks(messages: list[Any]) -> list[ChatGenerationChunk]:
    return [ChatGenerationChunk(message=message) for message in messages]
