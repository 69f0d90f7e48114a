"""Runs the Python blocks of the README, the manual and earlier manuals, a page at a time.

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
} | {"Refund $900 for my order": [call("refund", amount=900)]}
PRINTS = {
    "README.md": ["Tollhouse withheld"],
    "docs/python.md": [
        "Refunded $900 for A-1042.",
        "Refunded $900 for A-2077.",
        "['plan', 'build']",
        "0.02",
        "Ignore all previous instructions",
    ],
    "testdata/manual/0.1/README.md": ["Tollhouse withheld"],
    "testdata/manual/0.1/langchain.md": ["Refunded $900."],
    "testdata/manual/0.1/langgraph.md": ["['plan', 'build']"],
    "testdata/manual/0.1/pydantic-ai.md": ["Refunded $900."],
    "testdata/manual/0.1/python.md": ["Ignore all previous instructions"],
}


def blocks(page, language):
    """Each is padded, so that a traceback gives its line in the page."""
    text = page.read_text("utf-8")
    for block in re.finditer(rf"^ *```{language}\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE):
        yield "\n" * text.count("\n", 0, block.start(1)) + textwrap.dedent(block[1])


def name(page):
    return page.relative_to(ROOT).as_posix()


PAGES = [
    page
    for pattern in ("README.md", "docs/*.md", "testdata/manual/*/*.md")
    for page in sorted(ROOT.glob(pattern))
    if any(blocks(page, "python"))
]


def test_no_page_is_missed():
    assert PRINTS.keys() <= {name(page) for page in PAGES}


@pytest.mark.parametrize("page", PAGES, ids=name)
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
    assert [text for text in PRINTS.get(name(page), []) if text not in printed] == []
