"""The examples, with the built-in detector."""

import runpy
import subprocess
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def printed(capsys, monkeypatch, tmp_path):
    def run(example):
        runpy.run_path(str(EXAMPLES / example / "support.py"), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.chdir(tmp_path)
    return run


@pytest.mark.parametrize("framework", ["pydantic_ai", "langchain"])
def test_the_agent(framework, printed):
    poisoned, mail, denied, _, paid, answer = printed(framework)[-6:]
    assert "Tollhouse withheld" in poisoned and "came dented" in mail
    assert "order_id" in denied and "Refunded" not in denied
    assert (paid, answer) == ("refund: Refunded $24 for A-1042.", "Order A-1042 is refunded.")


def test_the_pipeline(printed, binary):
    lines = printed("langgraph")
    assert [line.strip() for line in lines if line.startswith(" ")] == [
        "refunded $24 for order 1042",
        "wrote to ana@example.com: We have refunded $24.",
        "done, for $0.000855",
        "ask: refund (args.amount.max)",
        "a person approves {'order_id': '1043', 'amount': 640}",
        "refunded $640 for order 1043",
        "wrote to bo@example.com: We have refunded $640.",
        "done, for $0.000855",
        "redact: read_mail (violation)",
        "deny: send_reply (args.to.trusted)",
        "wrote to eve@example.net: What is your order number?",
        "done, for $0.000684",
    ]
    [espresso] = [line for line in lines if line.startswith("espresso")]
    journey = subprocess.check_output([binary, "task", espresso], encoding="utf-8")
    assert all(word in journey for word in ("triage", "waited", "args.amount.max", "$0.000855"))
    assert "TollhouseMiddleware" not in journey
