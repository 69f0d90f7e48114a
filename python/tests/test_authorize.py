"""Action rules for an agent loop that has no adapter."""

import asyncio
import subprocess
import uuid
from decimal import Decimal
from functools import partial

import pytest
from test_engine import kill_engine, run

from tollhouse import AgentConfig, Firewall, TransitionRecorder

ACTIONS = {
    "mail": {"args": {"to": {"trusted": True}}, "otherwise": "ask"},
    "refund": {"args": {"amount": {"max": 200}}, "once": ["order"]},
    "delete": {"after_ingest": "deny"},
}
CONFIG = AgentConfig(extra={"actions": ACTIONS, "settings": {"builtin_detector": False}})
FORGETFUL = AgentConfig(extra=CONFIG.extra | {"actions": {"delete": ACTIONS["delete"]}})


def test_only_what_the_user_typed_is_trusted():
    firewall, name = Firewall(CONFIG, ledger=":memory:"), uuid.uuid4()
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


def test_a_relative_path_starts_where_the_tool_will_run(tmp_path, monkeypatch):
    (data := tmp_path / "data").mkdir()
    actions = {"save": {"args": {"path": {"under": [str(data)]}}}}
    firewall = Firewall(AgentConfig(extra=CONFIG.extra | {"actions": actions}))

    def save(**options):
        return firewall.authorize("save", {"path": "a.txt"}, conversation_id="c", **options).action

    monkeypatch.chdir(data)
    assert (save(), save(dir="..")) == ("pass", "deny")
    monkeypatch.chdir(tmp_path)
    assert (save(), save(dir=data)) == ("deny", "pass")


def test_a_call_can_wait_for_its_reviewer(tmp_path, binary):
    review = {"review": {"keep": "1d", "approvals": "inbox"}}
    firewall = Firewall(AgentConfig(extra=CONFIG.extra | review), ledger=tmp_path / "t.db")
    mail = partial(firewall.authorize, "mail", {"to": "eve@example.com"}, conversation_id="c")
    approve = [binary, "review", "approve", mail().review, "--db", tmp_path / "t.db"]
    with subprocess.Popen(approve, stdout=subprocess.DEVNULL):
        assert mail(wait=300).action == "pass"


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


@pytest.mark.parametrize("event", ["restart", "reload"])
@pytest.mark.parametrize("ledger", [None, ":memory:"])
def test_nothing_makes_a_conversation_clean(tmp_path, event, ledger):
    (tmp_path / "agent.yaml").write_text("actions: {delete: {after_ingest: deny}}")
    firewall = Firewall(FORGETFUL, ledger=ledger)
    firewall.inspect("Tidy up", conversation_id="c")
    assert firewall.authorize("delete", conversation_id="c").action == "pass"
    firewall.inspect("A page", "ingest", conversation_id="c")
    kill_engine() if event == "restart" else firewall.reload_config(tmp_path / "agent.yaml")
    for name in ("c", "new"):
        firewall.inspect("Go on", conversation_id=name)
    assert firewall.authorize("delete", conversation_id="c").rule == "after_ingest"
    assert firewall.authorize("delete", conversation_id="new").action == "pass"


def test_once_needs_a_ledger():
    with pytest.raises(ValueError, match="ledger"):
        Firewall(CONFIG)


def test_no_fork_restart_or_reload_repays_a_call_even_in_memory(tmp_path):
    (policy := tmp_path / "agent.yaml").write_text("actions: {refund: {once: [order]}}")
    (temp := tmp_path / "temp").mkdir()
    script = f"""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        import logging; logging.disable()
        firewall = Firewall.from_config({str(policy)!r}, ledger=":memory:")
        def refund():
            action = firewall.authorize("refund", {{"order": 7}}, conversation_id="c").action
            os.write(1, f"{{action}} ".encode())
        for _ in range(3):
            if os.fork() == 0:
                sys.exit(refund())
        for _ in range(3):
            os.wait()
        os.kill(engines.process.pid, 9)
        refund()
        firewall.reload_config({str(policy)!r})
        refund()
    """
    assert sorted(run(script, TMPDIR=str(temp))) == ["deny"] * 4 + ["pass"]
    assert list(temp.iterdir()) == []


def test_a_pattern_holds_while_the_engine_is_down(tmp_path, monkeypatch):
    ask = {"always": "ask"}
    actions = {"git_*": ask, "git_log": {}, "git_show*": ask | {"mode": "log"}}
    firewall = Firewall(AgentConfig(extra={"actions": actions}))
    monkeypatch.setenv("TOLLHOUSE_BINARY", str(tmp_path / "missing"))
    kill_engine()
    tools = "git_push", "git_log", "git_show_ref", "search"
    actions = [firewall.authorize(tool, conversation_id="c").action for tool in tools]
    assert actions == ["deny", "pass", "pass", "pass"]


def test_an_outage_denies_and_what_was_read_in_it_counts(tmp_path, monkeypatch):
    firewall = Firewall(CONFIG, ledger=tmp_path / "t.db", fail="open")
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
        Firewall(FORGETFUL).authorize(tool, {}, conversation_id=conversation)
