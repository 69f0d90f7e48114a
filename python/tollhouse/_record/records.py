"""A recorder's requests to the engine. Writes queue, and never raise."""

import base64
import os
import uuid
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from .._engine.client import encode, segment, task_route
from .._engine.handles import Handle
from .._errors import EngineError
from .._policy import for_spec, parse, read, to_policy
from .._shared import Watch, agree
from .._status import spell
from ..models import AgentConfig
from .outbox import Outbox, Receipt
from .spool import Record, Spool, now
from .tags import spelt

# For the calls that have an answer to give. It outlasts the engine's own wait for a store.
_ANSWER_SECONDS = 10.0


class Records:
    def __init__(self, ledger: str, agent: str = "") -> None:
        self._spec: dict[str, object] = {"ledger": ledger, "recorder": True}
        self.handle = Handle(self._spec, agent=agent)
        self.outbox, self.spool = Outbox(), Spool(self.handle)
        self.budgeted, self._watch = False, Watch(self.handle)

    def adopt(self, policy: AgentConfig | str | os.PathLike[str]) -> None:
        """Take a policy's prices and budget. One that cannot work raises ValueError."""
        config: Callable[[], AgentConfig]
        if isinstance(policy, AgentConfig):
            self._spec["policy"] = for_spec(to_policy(policy, {}))
            self.budgeted, config = bool(policy.extra.get("budget")), lambda: policy
        else:
            data, name = read(policy), os.path.abspath(policy)
            self._spec["policy_file"] = {"name": name, "data": base64.b64encode(data).decode()}
            # Only the engine reads YAML. Until it has, a file that may hold a budget does.
            self.budgeted = b"budget" in data.replace(b"\0", b"")
            config = partial(parse, data, os.fspath(policy))

        def check() -> None:
            wanted = config()
            if self.handle.shared:
                in_force = agree(self.handle, wanted, {})
            else:  # without the ledger, whose troubles are not errors
                in_force = Handle().define(self._spec | {"ledger": ""})["policy"]
            self.budgeted = bool(in_force.get("budget"))

        try:
            self._ask("", check)
        except EngineError as error:
            self.outbox.warn(f"the recorder's policy could not be checked: {error}")

    def move(self, thread_id: object, route: str, **fields: object) -> Receipt:
        """Queue a change to a journey, stamped now so that a queue does not shift its time."""
        return self._write(thread_id, "POST", route, fields | {"at": now()})

    def charge(self, thread_id: object, charge_id: object, **fields: object) -> Receipt:
        # With an id, a charge that is sent again after a crash still counts once.
        stamp = {"id": charge_id or uuid.uuid4(), "at": now()}
        return self._write(thread_id, "POST", "charges", fields | stamp)

    def has_budget(self) -> bool:
        """A shared server that has never answered is taken to have none, and is asked again."""
        if self._watch.due():
            self.outbox.wait(self.outbox.put("", self._learn_budget))
        return self.budgeted

    def reserve(self, thread_id: str, estimate: Mapping[str, object]) -> Any:
        route = f"{task_route(thread_id)}/reservations"
        return self._ask_in_turn(thread_id, partial(self.handle.request, "POST", route, estimate))

    def release(self, thread_id: str, reservation: str) -> Receipt:
        return self._write(thread_id, "DELETE", f"reservations/{segment(reservation)}", {})

    def task(self, thread_id: str) -> dict[str, Any]:
        """Every page of a journey, once its queued records have landed."""
        return dict(self._ask_in_turn(thread_id, partial(self._read, task_route(thread_id))))

    def close(self) -> None:
        if not self.outbox.flush(_ANSWER_SECONDS):
            raise EngineError("the engine is not answering")
        self._ask_in_turn("", self.handle.close)

    def _read(self, route: str) -> Any:
        task = self.handle.request("GET", route)
        while after := task["next"]:
            page = self.handle.request("GET", f"{route}?after={after}")
            for part in ("transitions", "decisions", "charges"):
                task[part] += page[part]
            task["next"], task["truncated"] = page["next"], task["truncated"] or page["truncated"]
        return task

    def _learn_budget(self) -> None:
        if (policy := self._watch.policy()) is not None:
            self.budgeted = bool(policy.get("budget"))

    def _ask_in_turn(self, thread_id: str, job: Callable[[], object]) -> Any:
        """Ask once the records that were kept have landed too."""

        def in_turn() -> object:
            self.spool.reach(_ANSWER_SECONDS)
            return job()

        return self._ask(thread_id, in_turn)

    def _ask(self, thread_id: str, job: Callable[[], object]) -> Any:
        receipt = self.outbox.put(thread_id, job)
        try:
            return receipt.result(_ANSWER_SECONDS)
        except TimeoutError:
            raise EngineError(f"the engine gave no answer within {_ANSWER_SECONDS:g} s") from None

    def _write(self, thread_id: object, method: str, route: str, fields: dict[str, Any]) -> Receipt:
        name = None
        try:
            if name := spell(thread_id):
                body = encode({k: _plain(k, v) for k, v in fields.items() if v is not None})
                record, spool = Record(name, method, route, body), self.spool
                return self.outbox.put(
                    name, partial(spool.send, record), partial(spool.keep, record)
                )
        except Exception as error:
            cause = f"a value in it raised {type(error).__name__}"
            self.outbox.warn(f"a record was not written to the ledger: {cause}")
            if name:
                self.spool.lose(name)
        receipt = Receipt()
        receipt.set_result(None)
        return receipt


def _plain(field: str, value: Any) -> object:
    if field == "usage":
        return value.model_dump(mode="json") if hasattr(value, "model_dump") else dict(value)
    if field == "tags":
        return spelt(value)
    if field == "cost_usd":
        return float(value)
    return value if field == "step" else spell(value)
