"""A refund pipeline with a loop, a fan-out and a human gate, recorded by one line.

    pip install langgraph
    python refund.py
    tollhouse task

The model is scripted. To use a real one, set OPENAI_API_KEY and install langchain-openai.
"""

import operator
import os
import uuid
from typing import Annotated, Any, TypedDict

from langchain_core.language_models import BaseChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt

from tollhouse import AgentConfig, TransitionRecorder

MODEL = "gpt-4o-mini"


class Scripted(GenericFakeChatModel):
    model: str = MODEL


def choose_model() -> BaseChatModel:
    if os.environ.get("OPENAI_API_KEY"):
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(model=MODEL, max_completion_tokens=200)
    usage = {"input_tokens": 400, "output_tokens": 60, "total_tokens": 460}
    drafts = ["We are sorry.", "We are sorry, and a refund for both items is on its way."]
    return Scripted(messages=(AIMessage(text, usage_metadata=usage) for text in drafts))


class Claim(TypedDict, total=False):
    status: str
    items: list[str]
    checked: Annotated[list[str], operator.add]
    drafts: Annotated[list[str], operator.add]


def intake(claim: Claim) -> Claim:
    return {"status": "checking"}


def check(claim: Claim) -> Claim:
    return {"checked": claim["items"]}


def draft(claim: Claim) -> Claim:
    reply = model.invoke(f"Tell a customer in one sentence that we refund: {claim['checked']}")
    return {"status": "drafted", "drafts": [reply.text]}


def approve(claim: Claim) -> Claim:
    return {"status": "DONE" if interrupt(claim["drafts"][-1]) else "PARKED"}


def each_item(claim: Claim) -> list[Send]:
    return [Send("check", {"items": [item]}) for item in claim["items"]]


def after_draft(claim: Claim) -> str:
    good = "refund" in claim["drafts"][-1].lower()
    return "approve" if good or len(claim["drafts"]) == 3 else "draft"


def show(task: dict[str, Any]) -> None:
    print(f"{task['thread_id']} is {task['state']}")
    for visit in task["transitions"]:
        cost = "unknown" if visit["cost_usd"] is None else f"${visit['cost_usd']:.6f}"
        print(f"  {visit['to_phase']:<8} {visit['status']:<9} {cost}")


model = choose_model()
builder = StateGraph(Claim).add_node(intake).add_node(check).add_node(draft).add_node(approve)
builder.add_edge(START, "intake").add_conditional_edges("intake", each_item)
builder.add_edge("check", "draft").add_conditional_edges("draft", after_draft)

policy = AgentConfig(extra={"budget": {"task_usd": 0.05}})
with TransitionRecorder("tollhouse.db", policy=policy) as recorder:
    graph = recorder.instrument(builder.compile(checkpointer=InMemorySaver()))

    thread_id = f"claim-{uuid.uuid4().hex[:6]}"
    config: RunnableConfig = {"configurable": {"thread_id": thread_id}}
    for step in ({"status": "new", "items": ["kettle", "grinder"]}, Command(resume=True)):
        graph.invoke(step, config)
        if task := recorder.task(thread_id):
            show(task)
