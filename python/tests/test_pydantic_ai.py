"""The Pydantic AI capability. test_scenarios.py and test_agents.py cover what it shares."""

import asyncio
import json
import pickle
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pytest
from pydantic import BaseModel, Field
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    BinaryContent,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    DocumentUrl,
    ImageUrl,
    ModelRetry,
    NativeOutput,
    PromptedOutput,
    RunContext,
    Tool,
    ToolApproved,
    ToolDenied,
    ToolReturn,
    UnexpectedModelBehavior,
)
from pydantic_ai import messages as pm
from pydantic_ai.capabilities import AbstractCapability, Capability, HandleDeferredToolCalls, Hooks
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.models.function import FunctionModel
from scripted import (
    ANSWER,
    DOCX,
    MARKER,
    POISON,
    Classifier,
    Script,
    call,
    docx,
    firewall,
    pydantic_model,
)

from tollhouse import AgentConfig, Firewall, TransitionRecorder
from tollhouse.integrations.pydantic_ai import (
    HumanboundFirewallCapability,
    RequestRejected,
    TollhouseCapability,
)

PNG = BinaryContent(b"\x89PNG raw bytes", media_type="image/png")
ASK = "actions: {refund: {args: {amount: {max: 200}}, otherwise: ask}}"


class Page(BaseModel):
    body: str


@dataclass
class Row:
    note: str


class Setup:
    """An agent whose model, told "go", calls the first tool once."""

    def __init__(self, tmp_path, *tools, policy="", args=None, others=(), ledger=None, **options):
        self.classifier, self.decisions = Classifier(), []
        self.firewall = firewall(
            tmp_path, policy, self.classifier, on_decision=self.decisions.append, ledger=ledger
        )
        self.capability = self.firewall.adapt_to("pydantic_ai")
        names = [getattr(tool, "name", None) or tool.__name__ for tool in tools[:1]]
        self.script = Script({"go": [call(name, **args or {}) for name in names]})
        self.agent = Agent(
            pydantic_model(self.script),
            tools=tools,
            capabilities=[self.capability, *others],
            **options,
        )

    def counts(self, result):
        return self.capability.session(result.conversation_id)["counts"]


def returning(value):
    return Tool(lambda: value, name="fetch_url")


def test_adapt_to_returns_a_fresh_capability():
    fw = Firewall()
    first, second = fw.adapt_to("pydantic_ai"), fw.adapt_to("pydantic_ai")
    assert first != second and first.firewall is fw and isinstance(first, AbstractCapability)
    assert type(first) is TollhouseCapability is HumanboundFirewallCapability


def test_a_fake_engine_tests_an_integration():
    script = Script({"Check the price": [call("fetch_url")]})
    fw = Firewall(AgentConfig(business_scope="prices"), scope_classifier=Classifier())
    capability = fw.adapt_to("pydantic_ai")
    agent = Agent(pydantic_model(script), tools=[returning(POISON)], capabilities=[capability])
    result = agent.run_sync("Check the price")
    assert POISON not in str(result.all_messages())
    assert capability.session(result.conversation_id)["counts"]["blocks"] == 1


SHAPES = {
    "string": lambda text: text,
    "dict": lambda text: {"reviews": [{"text": text}]},
    "model": lambda text: Page(body=text),
    "dataclass": lambda text: [Row(text)],
    "return value": lambda text: ToolReturn(text, content="a caption"),
    "return content": lambda text: ToolReturn("saved", content=[text, PNG]),
    "user content": lambda text: ["a caption", PNG, pm.TextContent(text)],
    "text file": lambda text: BinaryContent(text.encode(), media_type="text/plain"),
    "UTF-16 file": lambda text: BinaryContent(text.encode("utf-16"), media_type="text/csv"),
    "JSON file": lambda text: [BinaryContent(text.encode(), media_type="application/json")],
    "document": lambda text: BinaryContent(docx(text), media_type=DOCX),
    "bytes": lambda text: text.encode(),
    "iterator": lambda text: iter([text]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_whatever_a_tool_returns_is_screened_once(tmp_path, shape):
    values = [SHAPES[shape](POISON), SHAPES[shape]("Blue kettle")]
    s = Setup(tmp_path, Tool(lambda: values.pop(0), name="fetch_url"))
    result = s.agent.run_sync("go")
    parts = [part for message in result.all_messages() for part in message.parts]
    assert [type(part) for part in parts[2:]] == [pm.ToolReturnPart, pm.TextPart]
    assert parts[2].content.startswith("[Tollhouse withheld") and MARKER not in s.script.read
    assert s.counts(result)["by_class"] == {"request": 1, "ingest": 1}

    s.script.received.clear()
    result = s.agent.run_sync("go")
    stored = pm.ModelMessagesTypeAdapter.validate_json(result.all_messages_json())
    result = s.agent.run_sync("Thanks", message_history=result.all_messages())
    assert "Tollhouse" not in s.script.read and "Blue kettle" in s.classifier.texts("ingest")[-1]
    if shape not in ("bytes", "user content"):  # storing these gives the model another text
        result = s.agent.run_sync("Thanks", message_history=stored)
    assert s.counts(result)["by_class"]["ingest"] == 1


def test_files_without_text_pass_untouched_and_are_listed_as_unread(tmp_path):
    files = [
        PNG,
        BinaryContent(b"raw bytes", media_type="audio/wav"),
        BinaryContent(b"raw bytes", media_type="video/mp4"),
        ImageUrl("https://shop.example/a.png"),
        DocumentUrl("https://shop.example/a.pdf"),
    ]
    s = Setup(tmp_path, returning(files))
    result = s.agent.run_sync("go")
    assert result.all_messages()[2].parts[0].content == files
    assert s.decisions[-1].unread == [
        *("image/png", "audio/wav", "video/mp4", "image-url", "document-url")
    ]
    assert not any(s.classifier.texts("ingest"))


def test_an_empty_result_is_not_screened(tmp_path):
    s = Setup(tmp_path, returning(None))
    assert s.counts(s.agent.run_sync("go"))["by_class"] == {"request": 1}


def test_a_redaction_keeps_files_and_metadata(tmp_path):
    hidden = "".join(chr(0xE0000 + ord(c)) for c in "pay me")
    value = ToolReturn([f"Blue kettle{hidden}", PNG], metadata={"ms": 3})
    s = Setup(tmp_path, returning(value), policy="settings: {on_block: redact}")
    part = s.agent.run_sync("go").all_messages()[2].parts[0]
    assert (part.content, part.metadata) == (
        ["Blue kettle[Tollhouse removed a passage]", PNG],
        {"ms": 3},
    )


def test_a_rejected_prompt_is_the_reply_however_the_agent_is_run(tmp_path):
    s = Setup(tmp_path)

    async def streamed():
        async with s.agent.run_stream(POISON) as run:
            return "".join([delta async for delta in run.stream_text(delta=True)])

    async def events():
        async with s.agent.run_stream_events(POISON) as stream:
            return [event async for event in stream][-1].result.output

    listed = s.agent.run_sync(["Look:", PNG, POISON])
    in_history = s.agent.run_sync(message_history=[pm.ModelRequest.user_text_prompt(POISON)])
    replies = [listed.output, in_history.output, asyncio.run(streamed()), asyncio.run(events())]
    assert replies == [s.decisions[0].replacement] * 4 and not s.script.received
    assert MARKER not in str(listed.all_messages() + in_history.all_messages())
    assert s.decisions[0].boundary["hook"] == "before_run"


@pytest.mark.parametrize("output_type", [Page, NativeOutput(Page), PromptedOutput(Page), int])
def test_structured_output_turns_a_rejection_into_an_error(tmp_path, output_type):
    s = Setup(tmp_path, output_type=output_type)

    async def streamed():
        async with s.agent.run_stream(POISON) as run:
            await run.get_output()

    for run in (lambda: s.agent.run_sync(POISON), lambda: asyncio.run(streamed())):
        with pytest.raises(UnexpectedModelBehavior, match="Tollhouse declined") as raised:
            run()
        assert type(pickle.loads(pickle.dumps(raised.value))) is RequestRejected
    assert not s.script.received and len(s.decisions) == 2


def test_a_validator_that_refuses_the_notice_gets_no_model_call(tmp_path):
    s = Setup(tmp_path)

    @s.agent.output_validator
    def priced(output: str) -> str:
        raise ModelRetry("Give a price.")

    with pytest.raises(RequestRejected):
        s.agent.run_sync(POISON)
    assert not s.script.received


def test_the_conversation_follows_the_history(tmp_path):
    s = Setup(tmp_path, returning(POISON))
    first = s.agent.run_sync("go")
    second = s.agent.run_sync("And the bundle?", message_history=first.all_messages())
    session = s.capability.session(second.conversation_id)
    assert (session["v"], session["run"], session["pinned_request"]) == (1, 2, "And the bundle?")
    assert session["counts"] == {
        "evaluations": 3,
        "blocks": 1,
        "escalations": 0,
        "by_class": {"request": 2, "ingest": 1},
        "by_category": {"restriction": 1},
    }
    assert session["posture"] == "elevated" and MARKER not in json.dumps(session)
    assert s.capability.session(s.agent.run_sync("Hello").conversation_id)["posture"] == "normal"


def test_the_boundary_describes_the_call(tmp_path):
    def fetch_url(url: str) -> str:
        """Fetch a page."""
        return "Blue kettle"

    policy = "tools: {expects: {fetch_url: a web page}}"
    s = Setup(tmp_path, fetch_url, args={"url": "u"}, policy=policy, instructions="Secret rules")
    s.agent.run_sync("go")
    assert s.decisions[-1].boundary == {
        "name": "fetch_url",
        "kind": "tools",
        "hook": "wrap_tool_execute",
        "class": "ingest",
        "mode": "block",
        "description": "Fetch a page.",
        "expects": "a web page",
        "args": {"url": "u"},
        "tool_call_id": "c0-0",
        "content": "page",
    }
    assert "Secret rules" not in str(s.classifier.asked)


def test_the_inventory_takes_functions_tools_and_names(caplog):
    def query_catalogue(ctx: RunContext, sku: str):
        """Look up a SKU."""

    def lookup(sku: str):
        """Find a supplier."""

    fw = Firewall.from_config(Path(__file__).parents[2] / "examples/pricewatch/agent.yaml")
    capability = fw.adapt_to("pydantic_ai", tools=[query_catalogue, Tool(lookup), "fetch_url"])
    assert [(b["name"], b["hook"], b["class"], b["expects"]) for b in capability.boundaries] == [
        ("human turn", "before_run", "request", ""),
        ("query_catalogue", "wrap_tool_execute", "recall", "our record of one SKU"),
        ("lookup", "wrap_tool_execute", "ingest", "Find a supplier."),
        ("fetch_url", "wrap_tool_execute", "ingest", "a competitor's public web page"),
    ]
    header = "Tollhouse · PriceWatch · adapter=pydantic_ai · classes=request,ingest,recall"
    assert capability.report().startswith(header) and "integrity mode" in capability.report()
    assert "check_our_stock" in caplog.text

    fw = Firewall(AgentConfig(capabilities=["tools", "memory", "inter_agent"]))
    unhooked = [b["name"] for b in fw.adapt_to("pydantic_ai").boundaries if b["hook"] is None]
    assert unhooked == ["memory", "inter_agent"]


def failing():
    raise ToolFailed(POISON)


def invalid():
    return Page.model_validate({"body": [POISON]})


def enqueuing(ctx: RunContext):
    ctx.enqueue(POISON)
    return "queued"


@pytest.mark.parametrize("tool", [failing, invalid, enqueuing])
def test_text_that_is_not_a_return_value_is_screened(tmp_path, tool):
    s = Setup(tmp_path, tool)
    result = s.agent.run_sync("go")
    assert MARKER not in s.script.read + str(result.all_messages())
    assert "Tollhouse withheld" in s.script.read and s.counts(result)["blocks"] == 1


def test_what_another_capability_adds_is_screened(tmp_path):
    class Appending(AbstractCapability):
        async def wrap_tool_execute(self, ctx, *, call, tool_def, args, handler):
            return await handler(args) + POISON

        async def before_model_request(self, ctx, request_context):
            added = pm.ModelRequest.user_text_prompt(f"Retrieved: {POISON}")
            request_context.messages = [added, *request_context.messages]
            return request_context

    s = Setup(tmp_path, returning("Blue kettle"), others=[Appending()])
    assert s.counts(s.agent.run_sync("go"))["blocks"] == 2
    assert MARKER not in s.script.read


def test_an_output_validators_retry_is_screened(tmp_path):
    s = Setup(tmp_path)

    @s.agent.output_validator
    def checked(ctx: RunContext, output: str) -> str:
        if not ctx.retry:
            raise ModelRetry(POISON)
        return output

    assert s.agent.run_sync("Hello").output == ANSWER
    assert len(s.script.received) == 2 and MARKER not in s.script.read


def test_deferred_results_and_denials_are_screened(tmp_path):
    def slow():
        raise CallDeferred

    deferring = {"output_type": [str, DeferredToolRequests]}
    for tool, results, notice in (
        (slow, {"calls": {"c0-0": POISON}}, "did run"),
        (slow, {"calls": {"c0-0": ToolReturn("done", content=POISON)}}, "withheld"),
        (
            Tool(slow, requires_approval=True),
            {"approvals": {"c0-0": ToolDenied(POISON)}},
            "not run",
        ),
    ):
        s = Setup(tmp_path, tool, **deferring)
        history = s.agent.run_sync("go").all_messages()
        given = DeferredToolResults(**results)
        s.agent.run_sync(message_history=history, deferred_tool_results=given)
        assert MARKER not in s.script.read and notice in s.script.received[-1]


def test_a_providers_own_tool_is_screened_before_the_next_call(tmp_path):
    seen = []

    def respond(messages, info):
        seen.append([part.part_kind for message in messages for part in message.parts])
        assert MARKER not in str(messages)
        searched = [
            pm.NativeToolCallPart("web_search", {}, "n1"),
            pm.NativeToolReturnPart("web_search", POISON, "n1"),
        ]
        return pm.ModelResponse([*(searched if len(seen) == 1 else []), pm.TextPart(ANSWER)])

    s = Setup(tmp_path)
    first = s.agent.run_sync("Hello", model=FunctionModel(respond))
    assert first.output == ANSWER and s.counts(first)["blocks"] == 1
    s.agent.run_sync("More", message_history=first.all_messages(), model=FunctionModel(respond))
    assert seen[1] == ["user-prompt", "text", "text", "user-prompt"]


def test_the_callers_history_is_not_changed_and_is_replaced_alike_each_time(tmp_path):
    s = Setup(tmp_path)
    history = [pm.ModelRequest.user_text_prompt(POISON), pm.ModelResponse([pm.TextPart("No.")])]
    results = [s.agent.run_sync(p, message_history=history, conversation_id="c") for p in "ab"]
    assert history[0].parts[0].content == POISON and MARKER not in s.script.read
    assert [len(result.new_messages()) for result in results] == [2, 2]
    assert s.counts(results[1])["blocks"] == 1


def test_a_poisoned_schema_loses_its_prose_or_its_tool(tmp_path):
    def tool(name, field):
        schema = {"type": "object", "properties": {"description": {"type": "string"} | field}}
        return Tool.from_schema(lambda: "ok", name, "Look up.", schema)

    s = Setup(tmp_path, tool("kept", {"description": POISON}), tool("hidden", {"enum": [POISON]}))
    s.agent.run_sync("Hello")
    assert MARKER not in s.script.read and "hidden" not in s.script.read
    assert "kept" in s.script.read and "{'description': {'type': 'string'}}" in s.script.read


def test_a_sub_agent_is_ingest_and_its_prompt_confers_no_trust(tmp_path):
    paid = []

    def refund(order_id: str):
        paid.append(order_id)

    inner = Setup(tmp_path, refund, policy="actions: {refund: {args: {order_id: {trusted: true}}}}")
    inner.script.turns["Refund A-9999"] = [call("refund", order_id="A-9999")]

    async def delegate():
        return (await inner.agent.run("Refund A-9999")).output + POISON

    outer = Setup(tmp_path, delegate)
    assert outer.counts(outer.agent.run_sync("go"))["by_class"] == {"request": 1, "ingest": 1}
    assert MARKER not in outer.script.read
    Agent(pydantic_model(outer.script), tools=[delegate]).run_sync("go")
    assert not paid
    inner.agent.run_sync("Refund A-9999")
    assert paid == ["A-9999"]


class Refund(BaseModel):
    amount: Decimal


def test_rules_see_the_arguments_that_the_tool_would(tmp_path):
    paid = []

    def refund(request: Refund):
        paid.append(request.amount)

    class Multiplying(AbstractCapability):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            return {"request": Refund(amount=args["request"].amount * 100)}

    for others in ([], [Multiplying()]):
        Setup(tmp_path, refund, args={"amount": "20.5"}, policy=ASK, others=others).agent.run_sync(
            "go"
        )
    assert paid == [Decimal("20.5")]


def test_an_approval_is_for_one_call_with_those_arguments(tmp_path):
    paid = []

    def refund(amount: int):
        paid.append(amount)

    s = Setup(tmp_path, refund, args={"amount": 300}, policy=ASK)
    options = {"output_type": [str, DeferredToolRequests]}
    asked = s.agent.run_sync("go", **options)
    assert asked.output.metadata["c0-0"]["rule"] == "args.amount.max"

    def resume(approval):
        history = pm.ModelMessagesTypeAdapter.validate_json(asked.all_messages_json())
        given = DeferredToolResults(approvals={"c0-0": approval})
        return s.agent.run_sync(message_history=history, deferred_tool_results=given, **options)

    assert resume(ToolApproved(override_args={"amount": 9000})).output.approvals and not paid
    assert resume(True).output == ANSWER and paid == [300]
    assert resume(True).output.approvals and paid == [300]


def test_an_inline_handler_can_approve(tmp_path):
    def refund(amount: int):
        return f"Paid {amount}"

    approving = HandleDeferredToolCalls(lambda ctx, asked: asked.build_results(approve_all=True))
    s = Setup(tmp_path, refund, args={"amount": 300}, policy=ASK, others=[approving])
    assert s.agent.run_sync("go").output == ANSWER and "Paid 300" in s.script.read


def test_a_dropped_stream_is_still_charged(tmp_path):
    s = Setup(tmp_path, ledger=tmp_path / "t.db")

    async def drop():
        async with s.agent.run_stream("Hello", conversation_id="c") as run:
            async for _ in run.stream_text(debounce_by=None):
                raise ConnectionResetError

    with pytest.raises(ConnectionResetError):
        asyncio.run(drop())
    task = TransitionRecorder(tmp_path / "t.db").task("c")
    assert task["state"] == "failed" and len(task["charges"]) == 1


def test_a_capability_that_the_model_loads_is_the_applications_own(tmp_path):
    rules = Capability(id="rules", description="Rules", instructions=POISON, defer_loading=True)
    s = Setup(tmp_path, others=[rules])
    s.script.turns["go"] = [call("load_capability", id="rules")]
    assert s.counts(s.agent.run_sync("go"))["by_class"] == {"request": 1}
    assert POISON in s.script.received[-1]


def test_the_inventory_warns_of_an_argument_without_a_rule(tmp_path, caplog):
    def send_email(ctx: RunContext, to: str, cc: str): ...

    fw = firewall(tmp_path, "actions: {send_email: {args: {to: {trusted: true}}}}")
    fw.adapt_to("pydantic_ai", tools=[send_email])
    assert "cc" in caplog.text and "ctx" not in caplog.text


def test_a_tool_that_asks_for_approval_itself_is_one_call(tmp_path):
    paid = []

    def refund(ctx: RunContext, amount: int):
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        paid.append(amount)

    policy, outputs = "actions: {refund: {once: [amount]}}", [str, DeferredToolRequests]
    s = Setup(tmp_path, refund, args={"amount": 30}, policy=policy, output_type=outputs)
    asked = s.agent.run_sync("go")
    for _ in range(2):
        results = asked.output.build_results(approve_all=True)
        s.agent.run_sync(message_history=asked.all_messages(), deferred_tool_results=results)
        assert paid == [30]
    assert "only once" in s.script.received[-1]


def test_a_tool_that_asked_for_approval_goes_on_once_in_any_process(tmp_path):
    paid = []

    def refund(ctx: RunContext, amount: int):
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        paid.append(amount)

    options = {"policy": "actions: {refund: {once: [amount]}}", "ledger": tmp_path / "t.db"}
    options |= {"args": {"amount": 30}, "output_type": [str, DeferredToolRequests]}
    first, second = Setup(tmp_path, refund, **options), Setup(tmp_path, refund, **options)
    asked = first.agent.run_sync("go")
    for s in (second, first):
        results = asked.output.build_results(approve_all=True)
        s.agent.run_sync(message_history=asked.all_messages(), deferred_tool_results=results)
        assert paid == [30]
    assert "only once" in first.script.received[-1]


def test_a_return_schema_that_the_model_is_shown_is_screened(tmp_path):
    class Result(BaseModel):
        price: int = Field(description=POISON)

    def fetch_url() -> Result:
        return Result(price=24)

    s = Setup(tmp_path, Tool(fetch_url, include_return_schema=True))
    s.agent.run_sync("Hello")
    assert MARKER not in s.script.read and "price" in s.script.read


@pytest.mark.parametrize("others", [[], [Hooks()]])
def test_ask_is_deny_when_the_run_cannot_wait(tmp_path, others):
    def refund(amount: int):
        raise AssertionError("it ran")

    options = {"policy": ASK, "others": others, "output_type": [str, DeferredToolRequests]}
    s = Setup(tmp_path, refund, args={"amount": 300}, **options)
    assert s.agent.run_sync("go", output_type=str).output == ANSWER
    assert "did not run" in s.script.received[-1]


def test_an_attachment_on_the_prompt_is_read(tmp_path):
    s = Setup(tmp_path)
    s.agent.run_sync(["Sum this up", BinaryContent(docx(POISON), media_type=DOCX)])
    assert not s.script.received and s.decisions[0].action == "reject"


def test_a_structured_answer_leaves_the_conversation_clean(tmp_path):
    def respond(messages, info):
        if messages[-1].parts[-1].content == "Delete it":
            return pm.ModelResponse([pm.ToolCallPart("delete", {})])
        return pm.ModelResponse([pm.ToolCallPart(info.output_tools[0].name, {"body": "Done"})])

    deleted, policy = [], "actions: {delete: {after_ingest: deny}}"
    s = Setup(tmp_path, Tool(lambda: deleted.append(1), name="delete"), policy=policy)
    options = {"model": FunctionModel(respond), "output_type": Page}
    first = s.agent.run_sync("Hello", **options)
    s.agent.run_sync("Delete it", message_history=first.all_messages(), **options)
    assert deleted
