"""Runs the Python blocks of the README and the manual, a page at a time.

A page gets a scripted `model`, which also stands in for a provider's. Its agent.yaml is the YAML
block that starts with "# agent.yaml", or else the PriceWatch policy.
"""

import re
import textwrap
from pathlib import Path

import pytest
from scripted import Script, call, chat_model, pydantic_model

ROOT = Path(__file__).parents[2]
PROVIDER = re.compile(r'"(openai|anthropic|google)[\w-]*:[^"]+"')
TURNS = {
    f"Refund $900 for order {order}": [call("refund", order_id=order, amount=900)]
    for order in ("A-1042", "A-2077")
}
PRINTS = {
    "README.md": ["Tollhouse withheld"],
    "python.md": [
        "Refunded $900 for A-1042.",
        "Refunded $900 for A-2077.",
        "['plan', 'build']",
        "0.02",
        "Ignore all previous instructions",
    ],
}


def blocks(page, language):
    """Each is padded, so that a traceback gives its line in the page."""
    text = page.read_text("utf-8")
    for block in re.finditer(rf"^ *```{language}\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE):
        yield "\n" * text.count("\n", 0, block.start(1)) + textwrap.dedent(block[1])


PAGES = [
    p for p in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if any(blocks(p, "python"))
]


def test_no_page_is_missed():
    assert PRINTS.keys() <= {page.name for page in PAGES}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_page_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    own = [block for block in blocks(page, "yaml") if block.lstrip().startswith("# agent.yaml")]
    default = (ROOT / "examples/pricewatch/agent.yaml").read_text("utf-8")
    Path("agent.yaml").write_text(own[0] if own else default, "utf-8")
    names = {"__name__": "__main__", "model": pydantic_model(Script(TURNS))}
    for block in blocks(page, "python"):
        if "from langchain" in block:
            names["model"] = chat_model(Script(TURNS))
        exec(compile(PROVIDER.sub("model", block), page, "exec"), names)
    printed = capsys.readouterr().out
    assert [text for text in PRINTS.get(page.name, []) if text not in printed] == []
