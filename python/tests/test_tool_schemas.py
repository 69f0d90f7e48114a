import json
import os
import subprocess
import sys

import pytest
from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from pydantic_ai import Agent, FunctionToolset, RunContext
from scripted import Script, chat_model

from tollhouse import load_config
from tollhouse._tools import tool_schemas


def summary(source):
    return [
        (s["name"], s["description"], [*s["parameters"]["properties"]])
        for s in tool_schemas(source)
    ]


def refund(ctx: RunContext, order_id: str, amount: float):
    """Refund an order."""


@tool
def send_email(to: str, runtime: ToolRuntime):
    """Send a mail."""


def test_a_pydantic_ai_agent_lists_tools_under_the_names_that_the_model_sees():
    agent = Agent(tools=[refund], toolsets=[FunctionToolset([refund]).prefixed("eu")])
    assert summary(agent) == [
        (name, "Refund an order.", ["order_id", "amount"]) for name in ("refund", "eu_refund")
    ]


def test_a_langchain_agent_and_a_list():
    mail = ("send_email", "Send a mail.", ["to"])
    assert summary(create_agent(chat_model(Script()), [send_email])) == [mail]
    assert summary([send_email, refund])[0] == mail
    with pytest.raises(ValueError, match="not an agent or a tool"):
        tool_schemas("refund")


def test_the_command_prints_only_json(tmp_path):
    tools = [{"name": "pay", "description": "Pay.", "parameters": {"type": "object"}}]
    script = "import argparse\nargparse.ArgumentParser().parse_args()\nprint('loading')"
    (tmp_path / "shop.py").write_text(f"{script}\ntools = {tools}")

    def run(source):
        command = [sys.executable, "-m", "tollhouse.tool_schemas", source]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert json.loads(run("shop:tools").stdout) == tools
    for source, cause in (("shop", "names no attribute"), ("shop:agent", "no attribute 'agent'")):
        failed = run(source)
        assert (failed.returncode, failed.stdout) == (2, "") and cause in failed.stderr


def test_init_drafts_rules_for_a_real_agent_in_an_environment_that_is_not_active(tmp_path):
    (tmp_path / "shop.py").write_text(
        "from pydantic_ai import Agent\n"
        "def send_email(to: str): 'Send a mail.'\n"
        "agent = Agent(tools=[send_email])\n"
    )
    command = [sys.executable, "-m", "tollhouse", "init", "--tools", "shop:agent"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": ""}, check=True)
    rules = load_config(tmp_path / "agent.yaml").extra["actions"]
    assert rules["send_email"]["args"]["to"]["trusted"]
