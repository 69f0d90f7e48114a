"""The examples and the manual's snippets, with the built-in detector."""

import re
import runpy
from pathlib import Path

import pytest
from scripted import Script, call, chat_model, pydantic_model

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("framework", ["pydantic_ai", "langchain"])
def test_the_example_runs(framework, capsys, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    runpy.run_path(str(ROOT / "examples" / framework / "support.py"), run_name="__main__")
    poisoned, mail, denied, _, paid, answer = capsys.readouterr().out.splitlines()[-6:]
    assert "Tollhouse withheld" in poisoned and "came dented" in mail
    assert "order_id" in denied and "Refunded" not in denied
    assert (paid, answer) == ("refund: Refunded $24 for A-1042.", "Order A-1042 is refunded.")


@pytest.mark.parametrize(
    "page, model", [("pydantic-ai", pydantic_model), ("langchain", chat_model)]
)
def test_the_manuals_snippets_run(page, model, tmp_path, monkeypatch):
    paid = []

    def refund(amount: int):
        """Refund an order."""
        paid.append(amount)

    manual = (ROOT / "docs" / f"{page}.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    Path("agent.yaml").write_text(re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)[0])
    script = Script({"Refund $900 for my order": [call("refund", amount=900)]})
    names = {"model": model(script), "tools": [refund]}
    for snippet in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(snippet, names)
    assert names["session"]["run"] == 2 and paid == [900]
