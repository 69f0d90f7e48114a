"""What a model call may cost, and what it did."""

import hashlib
import os
import uuid
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._errors import BudgetExceeded, EngineError

# What a reply says of its price outside its usage.
_FACTS = ("service_tier", "speed", "inference_geo", "tool_usage")
# So that a charge's id confirms no text to a reader of the ledger.
_KEY = os.urandom(16)


@dataclass(frozen=True)
class Bill:
    provider: str
    model: str
    usage: Mapping[str, Any] | None = None
    response_id: str = ""
    #: The end of the prompt and the reply, which tell a replay from a reused id.
    words: object = None
    #: Its price, if only the framework knows the model.
    cost_usd: float | None = None

    def charge(self, reservation: str) -> dict[str, Any]:
        """The body of its charge. Each call that a budget let through counts, replay or not."""
        mark = uuid.uuid4().hex
        if self.response_id and not reservation:
            call = ascii((self.usage, self.words)).encode()
            mark = hashlib.blake2b(call, key=_KEY).hexdigest()
        return {
            "id": f"{self.response_id}#{mark[:16]}",
            "provider": self.provider,
            "model": self.model,
            "usage": self.usage,
            # A call of unknown cost keeps its reservation until that expires.
            "reservation": reservation if self.usage else "",
        } | ({} if self.cost_usd is None else {"cost_usd": self.cost_usd})


def with_facts(
    usage: Mapping[str, Any], said: Mapping[str, Any], hosted: Sequence[str]
) -> dict[str, Any]:
    """Usage, with what else its reply `said` of the price, and the calls of OpenAI's own tools."""
    facts = {name: said[name] for name in _FACTS if said.get(name)}
    if hosted:
        facts["tool_calls"] = dict(Counter(hosted))
    if isinstance(stop := said.get("stop_details"), Mapping):
        facts["stop_details"] = {name: stop.get(name) for name in ("type", "category")}
    return {**usage, **facts}


def estimate(
    provider: str, model: str, text_bytes: int, files: int, settings: Mapping[str, Any]
) -> dict[str, object]:
    """The body of a reservation, from which the engine works out the tokens."""
    limit = settings.get("max_tokens") or settings.get("ls_max_tokens")
    tiers = (value for key, value in settings.items() if key.endswith(("service_tier", "speed")))
    return {
        "provider": provider,
        "model": model,
        "text_bytes": text_bytes,
        "files": files,
        "max_output_tokens": limit if isinstance(limit, int) else 0,
        "service_tier": str(next(filter(None, tiers), "")),
    }


def granted(thread_id: str, ask: Callable[[], Any]) -> str:
    """Return the id of the reservation that `ask` makes, or raise BudgetExceeded."""
    try:
        grant = ask()
    except EngineError as error:
        reason = f"the budget could not be checked, so the model was not called: {error}"
        raise BudgetExceeded(reason, "unavailable", thread_id) from None
    if not grant["granted"]:
        raise BudgetExceeded(grant["reason"], grant["code"], thread_id)
    return str(grant["id"])
