"""Reads the `status` of a pipeline's state."""

from collections.abc import Mapping
from enum import Enum

DONE, PARKED, FAILED, WAITING = "DONE", "PARKED", "FAILED", "WAITING"


def is_terminal(status: str | None) -> bool:
    return status is not None and status.upper() in (DONE, PARKED, FAILED)


def spell(value: object) -> str | None:
    """An enum is its value, unless that is not text or only its name ends a task."""
    if isinstance(value, Enum):
        word = value.value
        if isinstance(word, str) and (is_terminal(word) or not is_terminal(value.name)):
            return word
        return value.name
    return None if value is None else str(value)


def status_of(state: object) -> str | None:
    """Anything but a word or a number is left out, since it could hold tool output."""
    try:
        value = (
            state.get("status") if isinstance(state, Mapping) else getattr(state, "status", None)
        )
    except Exception:
        return None
    return spell(value) if isinstance(value, str | int | Enum) else None
