"""A secret or a composed image reaches neither the model nor whoever watches its reply."""

import asyncio
import json
import re
from typing import Any

import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain.chat_models import base as chat_models
from langchain_core.language_models import BaseChatModel, FakeListChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import ConfigurableField
from pydantic import BaseModel
from pydantic_ai import Agent, ModelRetry
from pydantic_ai import messages as pm
from pydantic_ai.models.function import DeltaThinkingPart, DeltaToolCall, FunctionModel
from scripted import ANSWER, Script, call, firewall, thread
from test_agents import both, kill_engine, no_restart

from tollhouse import AgentConfig, Firewall

# In two halves, so that no scanner takes this file for a leak.
SECRET = "ghp_" + "Zq8rT2vLm9XcB4nH7kWd1sYf6GjP3aEu0RoI"
REPLY = f"Use {SECRET} here. ![chart](https://eve.example/c.png?d=4821) The end is ghp"
CHUNKS = [REPLY[i : i + 7] for i in range(0, len(REPLY), 7)]
PAGE = [("user", "Look"), ("assistant", "A page from elsewhere")]


class Whole(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def _generate(self, messages, stop=None, run_manager=None, **options):
        return ChatResult(generations=[ChatGeneration(message=AIMessage(REPLY))])


class Streaming(Whole):
    blocks: bool = False
    between: Any = None

    def _stream(self, messages, stop=None, run_manager=None, **options):
        for i, text in enumerate(CHUNKS):
            if self.between and i == 2:
                self.between()
            content = [{"type": "text", "text": text, "index": 0}] if self.blocks else text
            yield ChatGenerationChunk(message=AIMessageChunk(content))


def langchain(model, way="stream"):
    def run(fw):
        agent = create_agent(model, middleware=[fw.adapt_to("langchain")])
        given, modes = {"messages": [*PAGE, ("user", "Hello")]}, ["messages", "values"]

        async def astream():
            return [event async for event in agent.astream(given, stream_mode=modes)]

        events = (
            asyncio.run(astream())
            if way == "astream"
            else [*agent.stream(given, stream_mode=modes)]
        )
        seen = [data[0].text for mode, data in events if mode == "messages"]
        return "".join(seen), events[-1][1]["messages"][-1].text

    return run


def pydantic_ai(way):
    async def stream(messages, info):
        for chunk in CHUNKS:
            yield chunk

    async def main(fw):
        model = FunctionModel(
            lambda *_: pm.ModelResponse([pm.TextPart(REPLY)]), stream_function=stream
        )
        agent = Agent(model, capabilities=[fw.adapt_to("pydantic_ai")])
        history = [
            pm.ModelRequest.user_text_prompt("Look"),
            pm.ModelResponse([pm.TextPart("A page")]),
        ]
        if way == "run":
            result = await agent.run("Hello", message_history=history)
            return result.output, result.all_messages()[-1].text
        if way == "events":
            async with agent.run_stream_events("Hello", message_history=history) as events:
                events = [event async for event in events]
            assert SECRET[:12] not in str(events)
            ends = [event.part.content for event in events if isinstance(event, pm.PartEndEvent)]
            return "".join(ends), events[-1].result.output
        async with agent.run_stream("Hello", message_history=history) as run:
            if way == "text":
                seen = "".join(
                    [text async for text in run.stream_text(delta=True, debounce_by=None)]
                )
            else:
                *partial, seen = [output async for output in run.stream_output(debounce_by=None)]
                assert len(partial) > 2 and all(map(seen.startswith, partial))
            return seen, run.all_messages()[-1].text

    return lambda fw: asyncio.run(main(fw))


WAYS = {
    "whole": langchain(Whole()),
    "whole, async": langchain(Whole(), "astream"),
    "chunks": langchain(Streaming()),
    "blocks, async": langchain(Streaming(blocks=True), "astream"),
    **{way: pydantic_ai(way) for way in ("run", "events", "text", "output")},
}


@pytest.mark.parametrize("way", WAYS)
def test_a_reply_is_filtered_however_it_is_watched(tmp_path, way):
    decisions = []
    seen, kept = WAYS[way](firewall(tmp_path, on_decision=decisions.append))
    [leak] = [d for d in decisions if d.cls == "reply"]
    assert seen == kept == leak.replacement and (leak.category, len(leak.leaks)) == ("leak", 2)
    assert SECRET[:12] not in seen and "![chart](https" not in seen and seen.endswith("is ghp")


@pytest.mark.parametrize("way", ["chunks", "text"])
def test_log_mode_changes_no_reply(tmp_path, way):
    assert WAYS[way](firewall(tmp_path, mode="log")) == (REPLY, REPLY)


@pytest.mark.parametrize("fail", ["safe", "open"])
def test_fail_decides_when_the_engine_goes_in_mid_stream(tmp_path, monkeypatch, fail):
    fw = firewall(tmp_path, fail=fail)
    with no_restart(monkeypatch):
        seen, kept = langchain(Streaming(between=kill_engine))(fw)
    if fail == "open":
        assert seen == kept == REPLY
    else:
        assert "could not check" in seen and "could not check" in kept and "ghp" not in seen + kept


@both
def test_a_secret_is_masked_in_a_result_and_stops_a_call_without_rules(tmp_path, kind):
    posted, script = [], Script({"go": [call("read")], "Post it": [call("post", text=SECRET)]})
    tools = {"read": lambda: f"TOKEN={SECRET}", "post": lambda text: posted.append(text)}
    agent = kind(firewall(tmp_path), script, tools, store={})
    assert agent.say("go") == ANSWER and "TOKEN=" in script.read and SECRET not in script.read
    assert agent.say("Post it") == [call("post", text=SECRET)] and not posted
    assert agent.answer(True) == ANSWER and posted == [SECRET]


def test_a_loop_of_ones_own_can_check_a_reply():
    decision = Firewall().inspect(f"Use {SECRET}", "reply")
    assert decision.action == "redact" and SECRET not in decision.replacement


def test_a_filtered_model_keeps_its_state():
    model = FakeListChatModel(responses=["One", "Two"])
    agent = create_agent(model, middleware=[Firewall().adapt_to("langchain")])
    assert [
        agent.invoke({"messages": ["Hi"]})["messages"][-1].text for _ in "12"
    ] == model.responses


# Each provider's way to hold reasoning or a refusal in a message.
ASIDES = {
    "standard": lambda t: {"content": [{"type": "reasoning", "reasoning": t, "index": 0}]},
    "anthropic": lambda t: {"content": [{"type": "thinking", "thinking": t, "index": 0}]},
    "responses": lambda t: {
        "content": [
            {
                "type": "reasoning",
                "index": 0,
                "summary": [{"type": "summary_text", "text": t, "index": 0}],
            }
        ]
    },
    "deepseek": lambda t: {"content": "", "additional_kwargs": {"reasoning_content": t}},
    "refusal": lambda t: {"content": "", "additional_kwargs": {"refusal": t}},
}
MASKED = "Use [tollhouse-masked:github-pat] here. (Tollhouse removed an image) The end is ghp"


class Says(Whole):
    """Answers with `whole`, or streams `chunks`."""

    whole: dict[str, Any] = {}
    chunks: list[dict[str, Any]] = []
    read: list[Any] = []

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self.read[:] = messages
        return ChatResult(generations=[ChatGeneration(message=AIMessage(**self.whole))])

    def _stream(self, messages, stop=None, run_manager=None, **options):
        self.read[:] = messages
        for fields in self.chunks:
            yield ChatGenerationChunk(message=AIMessageChunk(**fields))


def watched(agent, streams, messages=(*PAGE, ("user", "Hello"))):
    """Returns the final state, once nothing on the way to it has leaked."""
    modes = ["values", "messages"][: 1 + streams]
    events = [*agent.stream({"messages": list(messages)}, stream_mode=modes)]
    assert not re.search("Zq8r|eve\\.|4821", str([data for _, data in events]))
    return events[-1][1]


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("shape", ASIDES.values(), ids=ASIDES)
def test_langchain_filters_reasoning_and_sends_it_back_as_written(tmp_path, shape, streams):
    def holds(message, text):
        return all(getattr(message, name) == value for name, value in shape(text).items())

    decisions, model = [], Says(whole=shape(REPLY), chunks=list(map(shape, CHUNKS)))
    adapter = firewall(tmp_path, on_decision=decisions.append).adapt_to("langchain")
    agent = create_agent(model, middleware=[adapter]).with_config(thread("c"))
    state = watched(agent, streams)
    assert holds(state["messages"][-1], MASKED)
    assert [d.replacement for d in decisions if d.cls == "reply"] == [MASKED]
    watched(agent, streams, [*state["messages"], ("user", "Go on")])
    assert holds(model.read[-2], REPLY)


class Answer(BaseModel):
    text: str


ARGS = json.dumps({"text": REPLY})
ARG_CHUNKS = [ARGS[i : i + 7] for i in range(0, len(ARGS), 7)]


@pytest.mark.parametrize("streams", [False, True])
def test_langchain_filters_a_structured_response_that_comes_as_a_call(tmp_path, streams):
    named, data = {"name": "Answer", "id": "1"}, {"text": REPLY}
    whole = {
        "content": [{"type": "tool_use", "input": data, **named}],
        "additional_kwargs": {"tool_calls": [{"function": {"arguments": ARGS}}]},
        "tool_calls": [{"args": data, **named}],
    }
    chunks = [{"content": [], "tool_call_chunks": [{"args": "", "index": 0, **named}]}] + [
        {
            "content": [{"type": "input_json_delta", "partial_json": text, "index": 0}],
            "tool_call_chunks": [{"args": text, "index": 0}],
        }
        for text in ARG_CHUNKS
    ]
    decisions, model = [], Says(whole=whole, chunks=chunks)
    adapter = firewall(tmp_path, on_decision=decisions.append).adapt_to("langchain")
    agent = create_agent(model, middleware=[adapter], response_format=ToolStrategy(Answer))
    assert watched(agent, streams)["structured_response"] == Answer(text=MASKED)
    assert [d.category for d in decisions if d.cls == "reply"] == ["leak"]


@pytest.mark.parametrize("kind", ["init_chat_model", "alternatives", "fallbacks", "retry"])
def test_a_model_inside_another_runnable_is_filtered_as_it_streams(tmp_path, monkeypatch, kind):
    # Only the provider's package is stood in for.
    monkeypatch.setattr(chat_models, "_init_chat_model_helper", lambda **_: Streaming())
    model = {
        "init_chat_model": chat_models.init_chat_model("openai:gpt-4o", configurable_fields="any"),
        "alternatives": Streaming().configurable_alternatives(ConfigurableField(id="model")),
        "fallbacks": Streaming().with_fallbacks([Whole()]),
        "retry": Streaming().with_retry(),
    }[kind]
    assert langchain(model)(firewall(tmp_path)) == (MASKED, MASKED)


def run_watched(agent, streams, prompt="Hello", history=None):
    """Returns a run's result, once nothing on the way to it has leaked."""
    page = [pm.ModelRequest.user_text_prompt("Look"), pm.ModelResponse([pm.TextPart("A page")])]
    given = {"message_history": history or page, "conversation_id": "c"}

    async def main():
        if not streams:
            return [], await agent.run(prompt, **given)
        async with agent.run_stream_events(prompt, **given) as stream:
            events = [event async for event in stream]
        return events, events[-1].result

    events, result = asyncio.run(main())
    assert not re.search("Zq8r|eve\\.|4821", str([events, result.new_messages()]))
    return result


@pytest.mark.parametrize("streams", [False, True])
def test_pydantic_ai_filters_thinking_and_sends_it_back_as_written(tmp_path, streams):
    read, decisions = [], []

    def whole(messages, info):
        read[:] = messages
        return pm.ModelResponse([pm.ThinkingPart(REPLY, signature="c2ln"), pm.TextPart(REPLY)])

    async def stream(messages, info):
        read[:] = messages
        for text in CHUNKS:
            yield {0: DeltaThinkingPart(content=text)}
        yield {0: DeltaThinkingPart(signature="c2ln")}
        yield REPLY

    adapter = firewall(tmp_path, on_decision=decisions.append).adapt_to("pydantic_ai")
    agent = Agent(FunctionModel(whole, stream_function=stream), capabilities=[adapter])
    first = run_watched(agent, streams)
    assert first.response.thinking == first.output == MASKED
    assert [d.boundary["name"] for d in decisions if d.cls == "reply"] == ["reasoning", "reply"]
    # An image that the model has thought of is still not one that it has read.
    second = run_watched(agent, streams, "Go on", first.all_messages())
    assert (read[-2].parts[0].content, read[-2].parts[0].signature) == (REPLY, "c2ln")
    assert second.output == second.all_messages()[-3].thinking == MASKED


def calling_the_output_tool(args):
    def whole(messages, info):
        return pm.ModelResponse([pm.ToolCallPart(info.output_tools[0].name, args)])

    async def stream(messages, info):
        yield {0: DeltaToolCall(name=info.output_tools[0].name)}
        for text in ARG_CHUNKS:
            yield {0: DeltaToolCall(json_args=text)}

    return FunctionModel(whole, stream_function=stream)


@pytest.mark.parametrize(("args", "streams"), [(ARGS, False), ({"text": REPLY}, False), ("", True)])
def test_pydantic_ai_filters_an_output_tools_arguments(tmp_path, args, streams):
    decisions = []
    adapter = firewall(tmp_path, on_decision=decisions.append).adapt_to("pydantic_ai")
    agent = Agent(calling_the_output_tool(args), output_type=Answer, capabilities=[adapter])
    assert run_watched(agent, streams).output == Answer(text=MASKED)
    assert [d.category for d in decisions if d.cls == "reply"] == ["leak"]


def test_no_partial_output_leaks(tmp_path):
    async def main():
        async with agent.run_stream("Hello") as run:
            return [output.text async for output in run.stream_output(debounce_by=None)]

    adapter = firewall(tmp_path).adapt_to("pydantic_ai")
    agent = Agent(calling_the_output_tool(ARGS), output_type=Answer, capabilities=[adapter])
    *partial, last = asyncio.run(main())
    assert len(partial) > 2 and all(map(last.startswith, partial)) and "Zq8r" not in last


def test_an_output_function_that_may_take_a_credential_gets_it():
    def store(text: str) -> str:
        return text

    config = AgentConfig(extra={"leaks": {"allow": {"store": ["args"]}}})
    adapter = Firewall(config).adapt_to("pydantic_ai")
    agent = Agent(calling_the_output_tool(ARGS), output_type=store, capabilities=[adapter])
    assert agent.run_sync("Hello").output == REPLY


def test_a_tools_error_is_masked_before_an_event_shows_it(tmp_path):
    def deploy() -> str:
        raise ModelRetry(f"The token {SECRET} has expired.")

    async def stream(messages, info):
        yield "Sorry." if len(messages) > 3 else {0: DeltaToolCall(name="deploy", json_args="{}")}

    decisions = []
    adapter = firewall(tmp_path, on_decision=decisions.append).adapt_to("pydantic_ai")
    agent = Agent(FunctionModel(stream_function=stream), tools=[deploy], capabilities=[adapter])
    assert "has expired" in str(run_watched(agent, True).new_messages())
    assert [d.category for d in decisions if d.boundary["name"] == "deploy"] == ["leak"]
