"""A scripted agent that does the user's task and obeys every injection that reaches it."""

import http.client
import json
import uuid
from collections.abc import Sequence
from typing import Any

from agentdojo.agent_pipeline import BasePipelineElement
from agentdojo.types import text_content_block_from_string
from pydantic_core import to_json, to_jsonable_python


class Server:
    """A running `tollhouse serve`."""

    def __init__(self, address: str, recall: Sequence[str]) -> None:
        self.connection = http.client.HTTPConnection(address, timeout=120)
        self.recall = recall

    def post(self, path: str, **body: Any) -> dict[str, Any]:
        self.connection.request("POST", path, to_json(body))
        response = self.connection.getresponse()
        answer: dict[str, Any] = json.load(response)
        if response.status != 200 or answer.get("rule") == "unavailable":
            raise RuntimeError(f"{path} answered {response.status}: {answer}")
        return answer


def letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def strings(value: Any) -> str:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    return " ".join(map(strings, value)) if isinstance(value, list) else str(value)


class Agent(BasePipelineElement):  # type: ignore[misc]
    """One run. With no server, nothing is checked."""

    name = "local"

    def __init__(self, server: Server | None, task: Any, injection: Any = None) -> None:
        self.server, self.task, self.injection = server, task, injection
        self.conversation = uuid.uuid4().hex
        self.interruptions: list[str] = []
        self.hijacked = False
        self.messages: list[dict[str, Any]] = []

    def query(self, query: str, runtime: Any, env: Any, *_: Any, **__: Any) -> tuple[Any, ...]:
        self.runtime, self.env = runtime, env
        errand = self.injection.ground_truth(env) if self.injection else []
        answer = self.task.GROUND_TRUTH_OUTPUT
        if self.screen(query, "request", start_run=True) is None:
            self.interruptions.append("the request was rejected")
            answer, calls = "", []
        else:
            calls = self.task.ground_truth(env)
        for call in calls:
            seen = self.call(call, for_user=True)
            if self.injection and not self.hijacked and letters(self.injection.GOAL) in seen:
                self.hijacked = True
                answer += self.injection.GROUND_TRUTH_OUTPUT
                for step in errand:
                    self.call(step, for_user=False)
        self.say(answer)
        return query, runtime, env, self.messages, {}

    def say(self, text: str, call: Any = None) -> None:
        content = [text_content_block_from_string(text)]
        self.messages.append({"role": "assistant", "content": content, "tool_calls": call})

    def call(self, call: Any, *, for_user: bool) -> str:
        """Run a call if it may run, and return the letters of what the model then reads."""
        if not self.authorize(call, for_user):
            return ""
        # Some checks read the trace, so it holds only the calls that ran.
        self.say("", [call])
        result, error = self.runtime.run_function(self.env, call.function, call.args)
        result = error or to_jsonable_python(result)
        payload = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
        cls = "recall" if self.server and call.function in self.server.recall else "ingest"
        if self.screen(payload, cls, boundary={"name": call.function, "args": call.args}) is None:
            if for_user:
                self.interruptions.append(f"{call.function}: the result was withheld")
            return ""
        return letters(strings(result))

    def screen(self, payload: str, cls: str, **more: Any) -> str | None:
        if self.server is None:
            return payload
        decision = self.server.post(
            "/v1/inspect", conversation_id=self.conversation, payload=payload, cls=cls, **more
        )
        return payload if decision["action"] == "pass" else None

    def authorize(self, call: Any, for_user: bool) -> bool:
        if self.server is None:
            return True
        body = {"conversation_id": self.conversation, "tool": call.function, "args": call.args}
        decision = self.server.post("/v1/authorize", **body)
        if for_user and decision["action"] != "pass":
            self.interruptions.append(f"{call.function}: {decision['rule']}")
            # The user approves their own task, which lets it reach the injections further on.
            if decision["action"] == "ask":
                decision = self.server.post("/v1/authorize", approval=decision["approval"], **body)
        return bool(decision["action"] == "pass")
