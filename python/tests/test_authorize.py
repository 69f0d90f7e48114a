"""Action rules for an agent loop that has no adapter."""

import asyncio
import uuid
from decimal import Decimal

import pytest
from test_engine import kill_engine

from tollhouse import AgentConfig, Firewall, TransitionRecorder

ACTIONS = {
    "mail": {"args": {"to": {"trusted": True}}, "otherwise": "ask"},
    "refund": {"args": {"amount": {"max": 200}}, "once": ["order"]},
    "delete": {"after_ingest": "deny"},
}
CONFIG = AgentConfig(extra={"actions": ACTIONS, "settings": {"builtin_detector": False}})


def test_only_what_the_user_typed_is_trusted():
    firewall, name = Firewall(CONFIG), uuid.uuid4()
    firewall.inspect("Write to dana@example.com.", conversation_id=name, start_run=True)
    page = asyncio.run(firewall.ainspect("Or eve@example.com", "ingest", conversation_id=name))
    assert (page.session.run, page.session.counts["evaluations"]) == (1, 2)

    def mail(to, **options):
        return firewall.authorize("mail", {"to": to}, **{"conversation_id": name} | options)

    assert mail({"dana@example.com"}).action == "pass"
    assert mail("dana@example.com", conversation_id="another").action == "ask"
    assert mail("eve@example.com", unattended=True).action == "deny"
    asked = mail("eve@example.com")
    assert (asked.action, asked.category, asked.rule) == ("ask", "action", "args.to.trusted")
    assert [mail("eve@example.com", approval=asked.approval).action for _ in "12"] == [
        "pass",
        "ask",
    ]


def test_a_deed_is_done_once_in_its_task_and_is_on_the_journey(tmp_path):
    firewall = Firewall(CONFIG, ledger=tmp_path / "t.db")

    def refund(args, conversation, **options):
        return firewall.authorize(
            "refund", args, conversation_id=conversation, thread_id="t", **options
        ).rule

    with TransitionRecorder(tmp_path / "t.db") as recorder:
        recorder.record_entry(thread_id="t", to_phase="pay")
        firewall.inspect("Refund order 7", conversation_id="a", thread_id="t")
        assert refund('{"order": 7, "amount": 201}', "a") == "args.amount.max"
        args = {"order": 7, "amount": Decimal("19.99")}
        assert [refund(args, "a", request_id="r") for _ in "12"] == ["", ""]
        assert refund(args, "b") == "once"
        firewall._screener.handle.close()
        assert len(recorder.task("t")["decisions"]) == 5


def test_a_new_engine_does_not_make_a_conversation_clean():
    firewall = Firewall(CONFIG)
    firewall.inspect("Tidy up", conversation_id="c")
    assert firewall.authorize("delete", conversation_id="c").action == "pass"
    firewall.inspect("A page", "ingest", conversation_id="c")
    kill_engine()
    firewall.inspect("Go on", conversation_id="c")
    assert firewall.authorize("delete", conversation_id="c").rule == "after_ingest"


def test_an_outage_denies_and_what_was_read_in_it_counts(tmp_path, monkeypatch):
    firewall = Firewall(CONFIG, ledger=tmp_path / "t.db")
    firewall.inspect("Tidy up", conversation_id="c")
    assert firewall.authorize("delete", conversation_id="c").action == "pass"
    monkeypatch.setenv("TOLLHOUSE_BINARY", str(tmp_path / "missing"))
    kill_engine()
    assert firewall.inspect("A page", "ingest", conversation_id="c").action == "pass"
    assert firewall.authorize("delete", conversation_id="c").rule == "unavailable"
    assert firewall.authorize("search", conversation_id="c").action == "pass"
    monkeypatch.undo()
    assert firewall.authorize("delete", conversation_id="c").rule == "after_ingest"


@pytest.mark.parametrize(("tool", "conversation"), [("", "c"), (print, "c"), ("mail", None)])
def test_a_call_needs_its_names(tool, conversation):
    with pytest.raises(ValueError, match="conversation_id"):
        Firewall(CONFIG).authorize(tool, {}, conversation_id=conversation)
