"""A recorder's requests to the engine. Writes queue, and their failures are only logged."""

import base64
import os
import uuid
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any

from . import _policy, _shared
from ._client import encode, segment, task_route
from ._engine import Handle
from ._errors import EngineError
from ._outbox import Outbox, Receipt
from ._status import spell
from .models import AgentConfig

# For the calls that have an answer to give. It outlasts the engine's own wait for a store.
_ANSWER_SECONDS = 10.0


class Records:
    def __init__(self, ledger: str) -> None:
        self._spec: dict[str, object] = {"ledger": ledger, "recorder": True}
        self.handle = Handle(self._spec)
        self.outbox = Outbox()
        #: None until a shared server has said whether it has a budget.
        self.budgeted: bool | None = None if self.handle.shared else False

    def adopt(self, policy: AgentConfig | str | os.PathLike[str]) -> None:
        """Take a policy's prices and budget. One that cannot work raises ValueError."""
        config: Callable[[], AgentConfig]
        if isinstance(policy, AgentConfig):
            self._spec["policy"] = _policy.for_spec(_policy.to_policy(policy, {}))
            self.budgeted, config = bool(policy.extra.get("budget")), lambda: policy
        else:
            data, name = _policy.read(policy), os.path.abspath(policy)
            self._spec["policy_file"] = {"name": name, "data": base64.b64encode(data).decode()}
            # Only the engine reads YAML. Until it has, a file that may hold a budget does.
            self.budgeted = b"budget" in data.replace(b"\0", b"")
            config = partial(_policy.parse, data, os.fspath(policy))

        def check() -> None:
            wanted = config()
            if self.handle.shared:
                in_force = _shared.agree(self.handle, wanted, {})
            else:  # without the ledger, whose troubles are not errors
                in_force = Handle().define(self._spec | {"ledger": ""})["policy"]
            self.budgeted = bool(in_force.get("budget"))

        try:
            self._ask("", check)
        except EngineError as error:
            self.outbox.warn(f"the recorder's policy could not be checked: {error}")

    def move(self, thread_id: object, route: str, **fields: object) -> Receipt:
        """Queue a change to a journey, stamped now so that a queue does not shift its time."""
        return self._write(thread_id, "POST", route, fields | {"at": datetime.now(UTC).isoformat()})

    def charge(self, thread_id: object, charge_id: object, **fields: object) -> Receipt:
        # With an id, a charge that is sent again after a crash still counts once.
        return self._write(thread_id, "POST", "charges", fields | {"id": charge_id or uuid.uuid4()})

    def has_budget(self) -> bool:
        """A shared server that has never answered is taken to have none, and is asked again."""
        if self.budgeted is None:
            self.outbox.wait(self.outbox.put("", self._learn_budget))
        return bool(self.budgeted)

    def reserve(self, thread_id: str, estimate: Mapping[str, object]) -> Any:
        route = f"{task_route(thread_id)}/reservations"
        return self._ask(thread_id, partial(self.handle.request, "POST", route, estimate))

    def release(self, thread_id: str, reservation: str) -> Receipt:
        return self._write(thread_id, "DELETE", f"reservations/{segment(reservation)}", {})

    def task(self, thread_id: str) -> dict[str, Any]:
        """Every page of a journey, once its queued records have landed."""
        return dict(self._ask(thread_id, partial(self._read, task_route(thread_id))))

    def close(self) -> None:
        if not self.outbox.flush(_ANSWER_SECONDS):
            raise EngineError("the engine is not answering")
        self._ask("", self.handle.close)

    def _read(self, route: str) -> Any:
        task = self.handle.request("GET", route)
        while after := task["next"]:
            page = self.handle.request("GET", f"{route}?after={after}")
            for part in ("transitions", "decisions", "charges"):
                task[part] += page[part]
            task["next"], task["truncated"] = page["next"], task["truncated"] or page["truncated"]
        return task

    def _learn_budget(self) -> None:
        if self.budgeted is None:
            self.budgeted = bool(self.handle.request("GET", "/v1/policy")["policy"].get("budget"))

    def _ask(self, thread_id: str, job: Callable[[], object]) -> Any:
        receipt = self.outbox.put(thread_id, job)
        try:
            return receipt.result(_ANSWER_SECONDS)
        except TimeoutError:
            raise EngineError(f"the engine gave no answer within {_ANSWER_SECONDS:g} s") from None

    def _write(self, thread_id: object, method: str, route: str, fields: dict[str, Any]) -> Receipt:
        receipt = Receipt()
        try:
            if name := spell(thread_id):
                body = encode({k: _plain(k, v) for k, v in fields.items() if v is not None})
                send = partial(self.handle.request, method, f"{task_route(name)}/{route}", body)
                receipt = self.outbox.put(name, send)
            else:
                receipt.set_result(None)
        except Exception as error:
            receipt.set_exception(ValueError(f"a value in it raised {type(error).__name__}"))
        receipt.add_done_callback(self._report)
        return receipt

    def _report(self, receipt: Receipt) -> None:
        if error := receipt.exception():
            self.outbox.warn(f"a record was not written to the ledger: {error}")


def _plain(field: str, value: Any) -> object:
    if field == "usage":
        return value.model_dump(mode="json") if hasattr(value, "model_dump") else dict(value)
    if field == "cost_usd":
        return float(value)
    return value if field == "step" else spell(value)
