"""Every model call is charged, once and at its own price, however it is made."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langgraph.graph import StateGraph
from pydantic_ai import Agent
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import (
    CompactionPart,
    ModelRequest,
    ModelResponse,
    NativeToolCallPart,
    TextPart,
)
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage
from scripted import thread
from test_agents_recorded import run_node

from tollhouse import AgentConfig, BudgetExceeded, Firewall, TransitionRecorder

USAGE = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
PRICE = 0.0035  # of that, from gpt-4o


class Chat(BaseChatModel):
    model: str = "gpt-4o"
    max_tokens: int = 400
    said: dict[str, Any] = {}

    @property
    def _llm_type(self):
        return "openai"

    def _generate(self, messages, stop=None, run_manager=None, **options):
        reply = AIMessage("Hi", usage_metadata=USAGE, response_metadata=self.said)
        return ChatResult(generations=[ChatGeneration(message=reply)])


class FinishingTwice(Chat):
    def _stream(self, messages, stop=None, run_manager=None, **options):
        end = {"finish_reason": "stop", "model_name": "gpt-4o", "service_tier": "priority"}
        for fields in ({"content": "Hi"}, {"content": "", "usage_metadata": USAGE}):
            yield ChatGenerationChunk(message=AIMessageChunk(**fields, response_metadata=end))


def replying(model_name="gpt-4o", **fields):
    usage = RequestUsage(input_tokens=1000, output_tokens=100)
    return FunctionModel(
        lambda *_: ModelResponse([TextPart("Hi")], usage=usage, **fields),
        model_name=model_name,
        settings={"max_tokens": 400},
    )


def ask(tmp_path, way, model, prompts, **policy):
    """Returns the task, and how many of the prompts were answered."""
    config, answered = AgentConfig(extra=policy), []
    recorder = TransitionRecorder(tmp_path / "t.db", policy=config)
    if way == "recorder":
        say = model.invoke
    elif way == "langchain":
        adapter = Firewall(config, ledger=tmp_path / "t.db").adapt_to(way)
        agent = create_agent(model, middleware=[adapter])

        def say(prompt):
            agent.invoke(
                {"messages": [{"role": "user", "content": prompt, "id": "1"}]}, thread("c")
            )
    else:
        adapter = Firewall(config, ledger=tmp_path / "t.db").adapt_to(way)

        def say(prompt):
            Agent(model, capabilities=[adapter]).run_sync(prompt, conversation_id="c")

    def work():
        for prompt in prompts:
            answered.append(say(prompt))

    with suppress(BudgetExceeded):
        run_node(recorder, work) if way == "recorder" else work()
    return recorder.task("c"), len(answered)


def with_id(way, **said):
    if way == "pydantic_ai":
        return replying(provider_response_id="chatcmpl-7", provider_details=said)
    return Chat(said={"id": "chatcmpl-7", **said})


ways = pytest.mark.parametrize("way", ["recorder", "langchain", "pydantic_ai"])
langchain_ways = pytest.mark.parametrize("way", ["recorder", "langchain"])


@ways
def test_a_reused_id_hides_no_call_and_a_replay_counts_once(tmp_path, way):
    task, _ = ask(tmp_path, way, with_id(way), ["One", "Two", "Three", "Three"])
    assert task["cost_usd"] == pytest.approx(3 * PRICE)


@ways
def test_a_reused_id_does_not_lift_the_cap(tmp_path, way):
    task, answered = ask(tmp_path, way, with_id(way), ["Hello"] * 40, budget={"task_usd": 0.02})
    assert answered == len(task["charges"]) == 5 and task["cost_usd"] == pytest.approx(5 * PRICE)


@langchain_ways
@pytest.mark.parametrize("policy", [{}, {"budget": {"task_usd": 0.008}}])
def test_what_the_cache_answers_is_free(tmp_path, way, policy):
    task, answered = ask(tmp_path, way, Chat(cache=InMemoryCache()), ["Hello"] * 3, **policy)
    assert (answered, len(task["charges"]), task["cost_usd"]) == (3, 1, PRICE)


@ways
def test_the_tier_that_the_reply_names_sets_the_price(tmp_path, way):
    task, _ = ask(tmp_path, way, with_id(way, service_tier="priority"), ["Hello"])
    assert task["cost_usd"] == pytest.approx(0.00595)


@langchain_ways
def test_a_stream_that_finishes_twice_is_priced(tmp_path, way):
    model = FinishingTwice().bind(stream=True)
    task, _ = ask(tmp_path, way, model, ["Hello"])
    [charge] = task["charges"]
    assert (charge["model"], charge["cost_usd"]) == ("gpt-4o", pytest.approx(0.00595))


@langchain_ways
def test_a_providers_own_usage_is_passed_on_whole(tmp_path, way):
    own = {"input_tokens": 1000, "output_tokens": 100, "cache_read_input_tokens": 0}
    own["server_tool_use"] = {"web_search_requests": 2}
    model = Chat(said={"model_provider": "anthropic", "model_name": "mine", "usage": own})
    prices = {"models": {"mine": {"input": 1, "output": 10, "web_search": 10}}}
    assert ask(tmp_path, way, model, ["Hello"], prices=prices)[0]["cost_usd"] == 0.022


@ways
@pytest.mark.parametrize(
    ("tool", "cost"), [("file_search", pytest.approx(PRICE + 0.0025)), ("image_generation", None)]
)
def test_a_tool_that_openai_runs_is_charged_or_unknown(tmp_path, way, tool, cost):
    class Hosting(Chat):
        def _generate(self, *args, **options):
            result = super()._generate(*args, **options)
            result.generations[0].message.content = [
                {"type": f"{tool}_call", "id": "1", "result": "QUJD"},
                {"type": "web_search_call", "id": "2", "action": {"type": "open_page"}},
            ]
            return result

    def hosting(messages, info):
        parts = [NativeToolCallPart(tool, provider_name="openai"), TextPart("Here.")]
        return ModelResponse(parts, usage=RequestUsage(input_tokens=1000, output_tokens=100))

    model = Hosting(said={"model_provider": "openai", "model_name": "gpt-4o"})
    if way == "pydantic_ai":
        model = FunctionModel(hosting, model_name="gpt-4o")
    assert ask(tmp_path, way, model, ["Hello"])[0]["cost_usd"] == cost


def test_a_reply_that_a_fallback_rejects_is_charged(tmp_path):
    def rejected(response: ModelResponse) -> bool:
        return response.finish_reason == "length"

    model = FallbackModel(replying(finish_reason="length"), replying(), fallback_on=rejected)
    assert ask(tmp_path, "pydantic_ai", model, ["Hello"])[0]["cost_usd"] == 2 * PRICE


def test_a_stream_that_breaks_off_is_charged_without_a_recorder(tmp_path):
    class Breaking(Chat):
        def _stream(self, *args, **options):
            yield ChatGenerationChunk(message=AIMessageChunk("Hi", usage_metadata=USAGE))
            raise ConnectionResetError

    with pytest.raises(ConnectionResetError):
        ask(tmp_path, "langchain", Breaking().bind(stream=True), ["Hello"])
    assert TransitionRecorder(tmp_path / "t.db").task("c")["cost_usd"] == PRICE


@ways
def test_tags_follow_a_run_to_its_charges(tmp_path, way):
    metadata = {"tollhouse_tags": {"customer": "acme", "seat": 7}}
    config = thread("c") | {"metadata": metadata}
    recorder, firewall = TransitionRecorder(tmp_path / "t.db"), Firewall(ledger=tmp_path / "t.db")
    if way == "recorder":
        builder = StateGraph(dict).add_node("work", lambda state: Chat().invoke("Hello") and None)
        recorder.instrument(builder.set_entry_point("work").compile()).invoke({}, config)
    elif way == "langchain":
        agent = create_agent(Chat(), middleware=[firewall.adapt_to(way)])
        agent.invoke({"messages": ["Hello"]}, config)
    else:
        agent = Agent(replying(), capabilities=[firewall.adapt_to(way)])
        agent.run_sync("Hello", conversation_id="c", metadata=metadata)
    recorder.record_charge(thread_id="c", cost_usd=1, tags={"customer": "other"})
    recorder.record_charge(thread_id="c", cost_usd=2, tags=dict.fromkeys(range(99), "too many"))
    recorder.task("c")
    costs = recorder._records.handle.request("GET", "/v1/costs?by=tag:customer")["costs"]
    assert {row["key"]: row["cost_usd"] for row in costs} == {"acme": 2 + PRICE, "other": 1}


class Asks(AgentMiddleware):
    """Calls a model of its own at each step of a run."""

    def before_agent(self, state, runtime):
        Chat().invoke("Route it")

    def before_model(self, state, runtime):
        Chat().invoke("Sum it up")

    async def abefore_model(self, state, runtime):
        await Chat().ainvoke("Sum it up")

    def after_agent(self, state, runtime):
        create_agent(Chat()).invoke({"messages": ["Grade it"]})


@pytest.mark.parametrize("way", ["sync", "async", "recorded"])
def test_other_middlewares_calls_are_charged_once(tmp_path, way):
    recorder, given = TransitionRecorder(tmp_path / "t.db"), {"messages": ["Hello"]}
    adapter = Firewall(ledger=tmp_path / "t.db").adapt_to("langchain")
    agent = create_agent(Chat(), middleware=[Asks(), adapter])
    create_agent(Chat(), middleware=[Asks()]).invoke(given, thread("c"))  # which is not ours
    if way == "async":
        asyncio.run(agent.ainvoke(given, thread("c")))
    else:
        (recorder.instrument(agent) if way == "recorded" else agent).invoke(given, thread("c"))
    task = recorder.task("c")
    assert (len(task["charges"]), task["cost_usd"]) == (4, pytest.approx(4 * PRICE))


def test_a_tools_own_calls_are_charged_to_it_and_held_to_the_budget(tmp_path):
    def research() -> str:
        """Look it up."""
        while True:
            Chat().invoke("And then?")

    class Calling(Chat):
        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, stop=None, run_manager=None, **options):
            call = {"name": "research", "args": {}, "id": "1"}
            reply = AIMessage("", tool_calls=[call], usage_metadata=USAGE)
            return ChatResult(generations=[ChatGeneration(message=reply)])

    config = AgentConfig(extra={"budget": {"task_usd": 0.02}})
    adapter = Firewall(config, ledger=tmp_path / "t.db").adapt_to("langchain")
    agent = create_agent(Calling(), [research], middleware=[adapter])
    with pytest.raises(BudgetExceeded):
        agent.invoke({"messages": ["Hello"]}, thread("c"))
    visits = TransitionRecorder(tmp_path / "t.db").task("c")["transitions"]
    assert [(v["to_phase"], v["cost_usd"]) for v in visits] == [
        ("model", pytest.approx(PRICE)),
        ("research", pytest.approx(4 * PRICE)),
    ]


@pytest.mark.parametrize("only", [False, True])
@pytest.mark.parametrize(("by", "cost"), [("provider", 0.007), ("own", 0.001), ("trimming", 0)])
def test_a_compaction_is_charged(tmp_path, by, cost, only):
    capabilities = pytest.importorskip("pydantic_ai.capabilities.compaction")
    usage = RequestUsage(input_tokens=2000, output_tokens=200)

    class Compacts(AbstractCapability):
        async def compact_history(self, ctx, request):
            part = CompactionPart("They said hello.", provider_name=None)
            holder, used = ModelRequest([part]), RequestUsage()
            if by == "provider":
                part = replace(part, provider_name="function")
                holder, used = ModelResponse([part], usage=usage, model_name="gpt-4o"), usage
            elif by == "own":
                used = replace(usage, cost=Decimal("0.001"))
            messages = [holder, request.messages[-1]]
            return capabilities.CompactionResult(
                messages=messages, part=part, handler="test", usage=used
            )

    config = AgentConfig(extra={"budget": {"task_usd": 1}})
    adapter = Firewall(config, ledger=tmp_path / "t.db").adapt_to("pydantic_ai")
    agent = Agent(replying(), capabilities=[Compacts(), adapter])
    history = agent.run_sync("Hello", conversation_id="c").all_messages()
    if only:
        asyncio.run(agent.compact_history(history, conversation_id="c"))
    else:
        agent.run_sync("Again", message_history=history, conversation_id="c", compact=True)
    task = TransitionRecorder(tmp_path / "t.db").task("c")
    assert (task["state"], task["cost_usd"]) == ("done", pytest.approx(cost + PRICE * (2 - only)))
