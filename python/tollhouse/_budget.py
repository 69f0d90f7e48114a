"""Asks the engine to hold the most that a model call may cost."""

import math
from collections.abc import Callable
from typing import Any

from ._errors import BudgetExceeded, EngineError

# Each guesses high. A file is billed by its pixels or pages, which are not known here.
_BYTES_PER_TOKEN = 3
_TOKENS_PER_FILE = 1600
_OUTPUT_TOKENS = 4096


def estimate(
    provider: str, model: str, text_bytes: int, files: int, max_tokens: object
) -> dict[str, object]:
    """The body of a reservation. `max_tokens` is whatever the model's settings hold."""
    limited = isinstance(max_tokens, int) and max_tokens > 0
    return {
        "provider": provider,
        "model": model,
        "input_tokens": math.ceil(text_bytes / _BYTES_PER_TOKEN) + files * _TOKENS_PER_FILE,
        "output_tokens": max_tokens if limited else _OUTPUT_TOKENS,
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
