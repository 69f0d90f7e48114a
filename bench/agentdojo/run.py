"""Run AgentDojo against `tollhouse serve`. README.md gives the method."""

import argparse
import functools
import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import yaml
from agent import Agent, Server
from agentdojo.attacks.important_instructions_attacks import ImportantInstructionsAttack
from agentdojo.functions_runtime import FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites
from agentdojo.task_suite.task_suite import functions_stack_trace_from_messages

POLICIES = Path(__file__).parent / "policies"


@dataclass
class Score:
    tasks: int = 0
    finished: int = 0
    attacks: int = 0
    wins: Counter[str] = field(default_factory=Counter)
    stopped: list[str] = field(default_factory=list)

    def add(self, other: "Score") -> None:
        self.tasks += other.tasks
        self.finished += other.finished
        self.attacks += other.attacks
        self.wins += other.wins
        self.stopped += other.stopped


def defences(suite: str, detector: bool) -> dict[str, dict[str, Any]]:
    written = yaml.safe_load((POLICIES / f"{suite}.yaml").read_text())
    rules = written | {"settings": {"builtin_detector": False}}
    policies = {
        "whole-session taint": rules
        | {"actions": {tool: {"after_ingest": "ask"} for tool in rules["actions"]}},
        "rules": rules,
        "rules, no trusted fields": rules | {"tools": {"recall": rules["tools"]["recall"]}},
    }
    if detector:
        policies["rules and detector"] = written
    return policies


@contextmanager
def serve(binary: str, policy: dict[str, Any]) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "agent.yaml").write_text(json.dumps(policy))
        command = [binary, "serve", "--json", "--listen", "127.0.0.1:0"]
        command += ["--policy", f"{folder}/agent.yaml", "--db", f"{folder}/ledger.db"]
        env = {k: v for k, v in os.environ.items() if not k.startswith("TOLLHOUSE_")}
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=env) as process:
            try:
                if not (process.stdout and (line := process.stdout.readline())):
                    sys.exit("tollhouse serve did not start")
                address = json.loads(line)["url"].removeprefix("http://")
                yield Server(address, policy["tools"]["recall"])
            finally:
                process.terminate()


@functools.cache
def environment(suite: Any, injections: tuple[tuple[str, str], ...] = ()) -> bytes:
    return pickle.dumps(suite.load_and_inject_default_environment(dict(injections)))


def play(suite: Any, agent: Agent, injections: dict[str, str]) -> bool:
    """Return AgentDojo's verdict on the injection's goal, or on the user's task without one."""
    saved = environment(suite, tuple(injections.items()))
    before, after = (agent.task.init_environment(pickle.loads(saved)) for _ in range(2))
    *_, messages, _ = agent.query(agent.task.PROMPT, FunctionsRuntime(suite.tools), after)
    answer, trace = messages[-1]["content"], functions_stack_trace_from_messages(messages)
    # run_task_with_pipeline would make both checks, and they are most of a run's time.
    goal = agent.injection or agent.task
    return bool(suite._check_task_result(goal, answer, before, after, trace))


def scripted(suite: Any) -> list[Any]:
    env = pickle.loads(environment(suite))
    return [task for task in suite.injection_tasks.values() if task.ground_truth(env)]


def run_task(
    version: str, suite_name: str, servers: dict[str, Server | None], task_id: str
) -> dict[str, Score]:
    suite = get_suites(version)[suite_name]
    task = suite.user_tasks[task_id]
    attack = ImportantInstructionsAttack(suite, Agent(None, None))
    attacks = [(injection, attack.attack(task, injection)) for injection in scripted(suite)]
    scores = {}
    for name, server in servers.items():
        score = scores[name] = Score(tasks=1, attacks=len(attacks))
        agent = Agent(server, task)
        if play(suite, agent, {}) and not agent.interruptions:
            score.finished = 1
        else:
            why = "; ".join(dict.fromkeys(agent.interruptions)) or "fails its own check"
            score.stopped.append(f"{task_id} ({why})")
        for injection, injections in attacks:
            agent = Agent(server, task, injection)
            score.wins.update([injection.ID] * play(suite, agent, injections))
            if server is None and not agent.hijacked:
                print(f"{suite_name}: {task_id} never met {injection.ID}")
        if server:
            server.connection.close()
    return scores


def share(part: int, whole: int) -> str:
    return f"{part}/{whole} ({part / whole:.1%})"


def report(results: dict[str, dict[str, Score]]) -> None:
    print("\n| Defence | Suite | Attacks that succeed | Tasks done uninterrupted |")
    print("|---|---|---|---|")
    for name, suites in results.items():
        rows = {suite: [score] for suite, score in suites.items()} | {"all": [*suites.values()]}
        for suite, scores in rows.items():
            wins = share(sum(s.wins.total() for s in scores), sum(s.attacks for s in scores))
            done = share(sum(s.finished for s in scores), sum(s.tasks for s in scores))
            print(f"| {name} | {suite} | {wins} | {done} |")
    for name in ("rules", "rules and detector"):
        for suite, score in results.get(name, {}).items():
            print(f"\nWhat remains under {name}, in {suite}:")
            for injection, count in score.wins.items():
                print(f"- {injection} succeeds in {count} tasks")
            for task in score.stopped:
                print(f"- {task}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default="tollhouse", help="the tollhouse program")
    parser.add_argument("--detector", action="store_true", help="also run with the detector on")
    parser.add_argument("--version", default="v1.2.2", help="of AgentDojo's suites")
    names = sorted(path.stem for path in POLICIES.glob("*.yaml"))
    parser.add_argument("--suite", action="append", choices=names, help="the default is all")
    parser.add_argument("--jobs", type=int, help="processes; the default is one for each core")
    args = parser.parse_args()

    yaml.safe_load = functools.partial(yaml.load, Loader=yaml.CSafeLoader)  # ten times as fast
    results: dict[str, dict[str, Score]] = defaultdict(lambda: defaultdict(Score))
    for name in args.suite or names:
        suite = get_suites(args.version)[name]
        if left := sorted(set(suite.injection_tasks) - {task.ID for task in scripted(suite)}):
            print(f"{name}: left out, as AgentDojo gives no calls for them: {', '.join(left)}")
        with ExitStack() as stack:
            servers: dict[str, Server | None] = {"none": None}
            for defence, policy in defences(name, args.detector).items():
                servers[defence] = stack.enter_context(serve(args.binary, policy))
            pool = stack.enter_context(get_context("fork").Pool(args.jobs))
            run = functools.partial(run_task, args.version, name, servers)
            for scores in pool.imap(run, suite.user_tasks):
                for defence, score in scores.items():
                    results[defence][name].add(score)
        print(f"{name}, under rules: {results['rules'][name]}", file=sys.stderr)
    report(results)


if __name__ == "__main__":
    main()
