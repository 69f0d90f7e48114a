"""Compares a call from Python with a bare local HTTP round trip, in one run.

The baseline posts the same payload with http.client, on a kept-alive connection, to a Go
server that only reads it and answers. The detector's own time, as the engine reports it,
is taken off each call. The adapters' calls are made with a ledger, in a conversation that
already has 400 turns, and leave out the framework's own time.
Rounds alternate, so that load falls on both sides alike.

    make build && TOLLHOUSE_BINARY=bin/tollhouse PYTHONPATH=python python bench/python_overhead.py
"""

import asyncio
import http.client
import json
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from time import perf_counter

from langchain_core.messages import AIMessage, HumanMessage
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart

from tollhouse import Decision, Firewall
from tollhouse.integrations._pieces import Piece, Reading
from tollhouse.integrations._run import Run
from tollhouse.integrations.langchain import _history as langchain
from tollhouse.integrations.pydantic_ai import _history as pydantic_ai

ROUNDS, CALLS, TURNS = 20, 100, 400
SENTENCE = "The blue kettle holds 1.7 litres and costs $24 with free delivery. "
PAYLOADS = {"67 B": SENTENCE, "10 KB": SENTENCE * 150}

SERVER = """package main

import ("fmt"; "io"; "net"; "net/http")

func main() {
	ln, _ := net.Listen("tcp", "127.0.0.1:0")
	fmt.Println(ln.Addr())
	http.Serve(ln, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		io.Copy(io.Discard, r.Body)
		io.WriteString(w, "{}")
	}))
}
"""


@contextmanager
def bare_server() -> Iterator[http.client.HTTPConnection]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "main.go").write_text(SERVER)
        subprocess.run(["go", "build", "-o", "bare.exe", "main.go"], cwd=folder, check=True)
        with subprocess.Popen([Path(folder, "bare.exe")], stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout
                yield http.client.HTTPConnection(server.stdout.readline().decode().strip())
            finally:
                server.kill()


def overhead(start: float, decision: Decision) -> float:
    seconds = perf_counter() - start
    assert decision.verdict == "pass", decision.explanation
    return seconds - sum(step["elapsed_ms"] for step in decision.steps) / 1000


async def measure(bare: http.client.HTTPConnection, payload: str) -> dict[str, float]:
    firewall, body = Firewall(), json.dumps({"payload": payload, "cls": "ingest"}).encode()
    times = defaultdict(list)
    for _ in range(ROUNDS):
        for _ in range(CALLS):
            start = perf_counter()
            bare.request("POST", "/", body)
            bare.getresponse().read()
            times["bare round trip"].append(perf_counter() - start)
        for _ in range(CALLS):
            times["inspect"].append(overhead(perf_counter(), firewall.inspect(payload, "ingest")))
        for _ in range(CALLS):
            start = perf_counter()
            times["ainspect"].append(overhead(start, await firewall.ainspect(payload, "ingest")))
    return {name: median(samples) for name, samples in times.items()}


FRAMEWORKS = {
    "langchain": (langchain.history_of, HumanMessage, AIMessage),
    "pydantic_ai": (
        pydantic_ai.history_of,
        ModelRequest.user_text_prompt,
        lambda text: ModelResponse([TextPart(text)]),
    ),
}


def measure_turns(bare: http.client.HTTPConnection, framework: str, db: Path) -> dict[str, float]:
    history_of, user, model = FRAMEWORKS[framework]
    decisions: list[Decision] = []
    firewall = Firewall(ledger=db, on_decision=decisions.append)
    run, messages = Run(firewall.adapt_to(framework), framework, False), []
    times = defaultdict(list)

    def timed(name, call, *args, **options):
        decisions.clear()
        start = perf_counter()
        call(*args, **options)
        seconds = perf_counter() - start
        steps = [step for decision in decisions for step in decision.steps]
        if len(messages) >= 2 * TURNS:
            times[name].append(seconds - sum(step["elapsed_ms"] for step in steps) / 1000)

    def round_trip():
        bare.request("POST", "/", json.dumps({"payload": SENTENCE, "cls": "ingest"}).encode())
        bare.getresponse().read()

    def check(prompts=None):
        assert not run.screen.history(history_of(messages), "", prompts=prompts).changes

    def call_tool(n):
        run.attempt("", "fetch", False)
        run.authorize("fetch", {"page": n}, str(n), "", "", False)

    for n in range(TURNS + CALLS):
        timed("bare round trip", round_trip)
        messages.append(user(f"What does kettle {n} cost?"))
        timed("prompt", check, [len(messages) - 1])
        timed("tool call", call_tool, n)
        timed("tool result", run.screen.result, Piece("tool", Reading([SENTENCE]), "fetch"), "")
        timed("reply", run.screen.reply, [Piece("assistant", Reading([f"{n}: {SENTENCE}"]))], "")
        messages.append(model(f"{n}: {SENTENCE}"))
        timed("history check", check)
        timed("inspect", firewall.inspect, SENTENCE, "ingest", conversation_id="own loop")
    return {name: median(samples) for name, samples in times.items()}


def show(label: str, medians: dict[str, float]) -> None:
    for name, seconds in medians.items():
        ratio = seconds / medians["bare round trip"]
        print(f"{label:>11}  {name:<16}{seconds * 1e6:7.0f} µs  {ratio:.2f}x")


def main() -> None:
    with bare_server() as bare, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for size, payload in PAYLOADS.items():
            show(size, asyncio.run(measure(bare, payload)))
        for framework in FRAMEWORKS:
            show(framework, measure_turns(bare, framework, Path(folder, "tollhouse.db")))


if __name__ == "__main__":
    main()
