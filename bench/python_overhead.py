"""Compares a call from Python with a bare local HTTP round trip, in one run.

The baseline posts the same payload with http.client, on a kept-alive connection, to a Go
server that only reads it and answers. The detector's own time, as the engine reports it,
is taken off each call. Rounds alternate, so that load falls on both sides alike.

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

from tollhouse import Decision, Firewall

ROUNDS, CALLS = 20, 100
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


def main() -> None:
    with bare_server() as bare:
        for size, payload in PAYLOADS.items():
            medians = asyncio.run(measure(bare, payload))
            for name, seconds in medians.items():
                ratio = seconds / medians["bare round trip"]
                print(f"{size:>6}  {name:<16}{seconds * 1e6:7.0f} µs  {ratio:.2f}x")


if __name__ == "__main__":
    main()
