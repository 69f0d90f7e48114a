"""Holds a client of a shared server to that server's policy."""

import time
from typing import Any

from ._engine.client import utf8
from ._engine.handles import Handle
from ._errors import EngineError, Refused, Unanswered
from ._policy import dump, from_policy, parse, to_policy
from .models import CLASSES, AgentConfig

# Written out or left out, these mean the same.
_DEFAULTS = {
    "classes": sorted(CLASSES),
    "mode_by_class": {},
    "fail": "safe",
    "builtin_detector": True,
}

_FRESH_SECONDS = 1.0
_ANSWER_SECONDS = 2.0


class Watch:
    """Reads a shared server's policy again, since the server may have reloaded it."""

    def __init__(self, handle: Handle) -> None:
        self._handle, self._next = handle, float("-inf")

    def due(self) -> bool:
        return bool(self._handle.shared) and time.monotonic() >= self._next

    def policy(self) -> dict[str, Any] | None:
        """None if it was read just now, or the server does not say."""
        if not self.due():
            return None
        try:
            answer = self._handle.request("GET", "/v1/policy", timeout=_ANSWER_SECONDS)
        except EngineError as error:
            if isinstance(error, Unanswered):  # a hung server must not hold up each call
                self._next = time.monotonic() + 10 * _ANSWER_SECONDS
            return None
        self._next = time.monotonic() + _FRESH_SECONDS
        return dict(answer["policy"])


def agree(handle: Handle, config: AgentConfig, settings: dict[str, Any]) -> dict[str, Any]:
    """Return the server's policy, or raise ValueError if the client asked for another.

    A config that holds at most a name asks for nothing else.
    """
    try:
        policy: dict[str, Any] = handle.request("GET", "/v1/policy")["policy"]
    except Refused as refusal:
        if refusal.code not in ("no_agent", "forbidden_agent"):
            raise
        hint = "in Python, that is the config's name or TOLLHOUSE_AGENT"
        raise ValueError(f"{refusal} ({hint})") from None
    theirs = from_policy(policy)
    wanted = to_policy(theirs if config == AgentConfig(config.name) else config, settings)
    a, b = _by_key(parse(utf8(dump(wanted)), "config")), _by_key(theirs)
    if differing := sorted(key for key in a.keys() | b.keys() if a.get(key) != b.get(key)):
        raise ValueError(
            f"the server at TOLLHOUSE_URL has a policy that differs in {', '.join(differing)}: "
            "make them the same, or use Firewall() to take the server's"
        )
    return policy


def _by_key(config: AgentConfig) -> dict[str, Any]:
    policy = to_policy(config, {})
    settings = _DEFAULTS | policy.pop("settings", {})
    settings["classes"] = sorted(settings["classes"])
    policy.get("tools", {}).get("recall", []).sort()
    # The server fills in its own address, and does not show what may hold a key.
    for tier in (policy.get("judge", {}), *policy.get("attack_detectors", ())):
        for key in ("endpoint", "headers", "payload"):
            tier.pop(key, None)
    policy["review"] = {
        key: value
        for key, value in policy.get("review", {}).items()
        if key not in ("dashboard", "notify")
    }
    return policy | {f"settings.{key}": value for key, value in settings.items()}
