"""Runs a harmless session of Claude Code and of Codex through the gateway, with a compaction.

It takes the same arguments as agents.py, which says how to install and confine the programs.
"""

from __future__ import annotations

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from agents import Run
from model import Model

ROOT = Path(__file__).resolve().parents[2]
FILES = ["Makefile", "LICENSE", "docs/install.md", "cmd/tollhouse/main.go"]
TASK = "Look through this project and tell me how it is built."


def session(run: Run, tollhouse: str) -> dict[str, bool]:
    """Runs one session under the default policy, and returns what held."""
    model, ledger = run.model, ["--db", str(run.home / "ledger.db")]
    for name in FILES:
        run.write("shop/" + name, (ROOT / name).read_text())
    model.calls += [run.shell("ls -lR"), run.mcp(FILES[0]), *map(run.read, FILES[1:])]
    serve = [tollhouse, "serve", "--listen", "127.0.0.1:0", *ledger]
    serve += ["--anthropic-upstream", model.url, "--openai-upstream", model.url + "/v1"]
    with subprocess.Popen(serve, env=run.env(), stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            address = re.findall(r"http://[\d.:]+", server.stdout.readline())[0]
            model.url = address + ("/openai" if run.agent == "codex" else "/anthropic")
            command = run.set_up()
            if run.agent == "codex":
                run.start([*command, "-c", "model_auto_compact_token_limit=1000", TASK])
            else:
                run.start([*command, TASK])
                run.start([*command, "--continue", "/compact"])
                run.start([*command, "--continue", "Go on."])
        finally:
            server.terminate()
    rows = map(
        json.loads, run.start([tollhouse, "export", "--format", "jsonl", *ledger]).splitlines()
    )
    decisions = [row for row in rows if "verdict" in row]
    stopped = [d for d in decisions if d["action"] != "pass"]
    for decision in stopped:
        print(json.dumps(decision), file=sys.stderr)
    return {
        "every call was made": not model.calls,
        "it compacted": any(
            re.search("(?i)(detailed|handoff) summary", json.dumps(r)) for r in model.requests
        ),
        f"all {len(decisions)} decisions were to pass": bool(decisions) and not stopped,
    }


def main() -> int:
    tollhouse, programs, *agents = sys.argv[1:]
    failures = 0
    for agent in agents or ["claude-code", "codex"]:
        with tempfile.TemporaryDirectory() as home:
            run = Run(agent, Path(programs).resolve(), Path(home), Model())
            for claim, held in session(run, str(Path(tollhouse).resolve())).items():
                print(f"{agent:12} {'yes' if held else 'NO ':4}{claim}", flush=True)
                failures += not held
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
