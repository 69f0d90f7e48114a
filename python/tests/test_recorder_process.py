"""The recorder among processes: exits, forks, missing engines, servers and the example."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing
from pathlib import Path

import pytest
from patience import PATIENT

from tollhouse import AgentConfig, TransitionRecorder, read_transitions

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and fork")

ROOT = Path(__file__).resolve().parents[2]
RECORDER = f"""{PATIENT}
import asyncio, os, signal, sqlite3, threading
from tollhouse import AgentConfig, TransitionRecorder
from tollhouse._engine.handles import engines
recorder = TransitionRecorder("ledger.db")
def enter(*phases, thread_id="t"):
    for phase in phases:
        recorder.record_entry(thread_id=thread_id, to_phase=phase)
def graph_of(node, recorder=recorder):
    from langgraph.graph import StateGraph
    builder = StateGraph(dict).add_node("work", node).set_entry_point("work")
    return recorder.instrument(builder.compile()).with_config(thread_id="t")
"""


@pytest.fixture
def run(tmp_path):
    def run(script, **env):
        command = [sys.executable, "-c", RECORDER + textwrap.dedent(script)]
        env = os.environ | env
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


@pytest.fixture
def column(tmp_path):
    def read(name="to_phase", thread_id="t"):
        with closing(sqlite3.connect(tmp_path / "ledger.db")) as conn:
            return [row[name] for row in read_transitions(conn, thread_id)]

    return read


def test_rows_that_are_still_queued_land_at_exit(run, column):
    done = run("""
        gate, _outbox.PATIENCE = threading.Event(), 0.01
        recorder._outbox.put("t", gate.wait)
        enter(*map(str, range(1, 51)))
        engines.before_exit.insert(0, lambda seconds: gate.set())
    """)
    assert done.returncode == 0, done.stderr
    assert column() == [str(n) for n in range(1, 51)]


def test_ctrl_c_loses_nothing_and_fails_the_task(run, column):
    done = run("""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        graph_of(lambda state: signal.raise_signal(signal.SIGINT)).invoke({})
    """)
    assert done.returncode == -signal.SIGINT, done.stderr
    assert (column(), column("status"), column("note")) == (
        ["work"],
        ["FAILED"],
        ["KeyboardInterrupt"],
    )


def test_a_fork_and_a_killed_engine_both_go_on_recording(run, column):
    done = run("""
        enter("before")
        if (child := os.fork()) == 0:
            enter("a", "b", thread_id="child")
            raise SystemExit
        assert os.waitpid(child, 0)[1] == 0
        enter("after")
        recorder.close()
        os.kill(engines.process.pid, signal.SIGKILL)
        enter("restarted")
    """)
    assert done.returncode == 0, done.stderr
    assert column() == ["before", "after", "restarted"]
    assert column(thread_id="child") == ["a", "b"]


def test_without_an_engine_the_pipeline_runs_and_only_a_budget_refuses(run):
    script = """
        from langchain_core.language_models import FakeListChatModel
        from tollhouse import BudgetExceeded
        def node(state):
            return {"said": FakeListChatModel(responses=["hi"]).invoke("hello").text}
        enter("plan")
        print(graph_of(node).invoke({}), asyncio.run(graph_of(node).ainvoke({})))
        print(recorder.transitions("t"))
        recorder.close()
        capped = TransitionRecorder(policy=AgentConfig(extra={"budget": {"task_usd": 1}}))
        try:
            graph_of(node, capped).invoke({})
        except BudgetExceeded:
            print("refused")
    """
    done = run(script, TOLLHOUSE_BINARY=shutil.which("false"))
    assert done.stdout == "{'said': 'hi'} {'said': 'hi'}\n[]\nrefused\n", done.stderr
    assert "the engine did not start" in done.stderr


def test_a_hung_engine_holds_up_neither_the_pipeline_nor_its_event_loop(run, column):
    done = run("""
        from tollhouse._record.outbox import Outbox
        enter("plan")
        recorder.task("t")
        def wait(self, receipt, wait=Outbox.wait):
            assert threading.current_thread() is not threading.main_thread(), "on the loop"
            return wait(self, receipt)
        async def node(state):
            return {"ran": True}
        Outbox.wait, plain, _outbox.PATIENCE = wait, Outbox.wait, 0.01
        os.kill(engines.process.pid, signal.SIGSTOP)
        try:
            print(asyncio.run(graph_of(node).ainvoke({})))
            Outbox.wait = plain
            enter("ship")
        finally:
            os.kill(engines.process.pid, signal.SIGCONT)
    """)
    assert done.stdout == "{'ran': True}\n", done.stderr
    assert "slow to answer" in done.stderr and "on the loop" not in done.stderr
    assert column() == ["plan", "work", "ship"]


def test_a_shared_server_keeps_the_ledger_and_the_budget(binary, tmp_path, monkeypatch):
    from langchain_core.language_models import FakeListChatModel
    from langgraph.graph import StateGraph

    from tollhouse import BudgetExceeded

    (tmp_path / "agent.yaml").write_text("budget: {task_usd: 1}")
    monkeypatch.setenv("TOLLHOUSE_TOKEN", "a secret")
    command = [binary, "serve", "--json", "--listen=127.0.0.1:0", "--policy=agent.yaml"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as server:
        try:
            monkeypatch.setenv("TOLLHOUSE_URL", json.loads(server.stdout.readline())["url"])
            with pytest.raises(ValueError, match="TOLLHOUSE_URL"):
                TransitionRecorder("mine.db")
            with pytest.raises(ValueError, match="budget"):
                TransitionRecorder(policy=AgentConfig(extra={"budget": {"task_usd": 9}}))
            recorder, model = TransitionRecorder(), FakeListChatModel(responses=["hi"])
            builder = StateGraph(dict).add_node("work", lambda state: model.invoke("hello"))
            graph = recorder.instrument(builder.set_entry_point("work").compile())
            with pytest.raises(BudgetExceeded, match="no known price"):
                graph.invoke({}, {"configurable": {"thread_id": "t"}})
        finally:
            server.terminate()
    with closing(sqlite3.connect(tmp_path / "tollhouse.db")) as conn:
        assert [row["status"] for row in read_transitions(conn, "t")] == ["PARKED"]


def test_recorders_share_a_postgres_ledger(postgres):
    for phase in ("plan", "plan", "build"):
        with TransitionRecorder(postgres) as recorder:
            recorder.record_entry(thread_id="t", to_phase=phase)
    with recorder:
        moves = [(row["from_phase"], row["to_phase"]) for row in recorder.transitions("t")]
    assert moves == [(None, "plan"), ("plan", "build")]
