"""Takes crossings to the engine."""

import contextvars
import itertools
import math
import time
from collections.abc import Mapping
from typing import Any

from ._classifier import Classifier
from ._crossing import Crossing
from ._engine import TIMEOUT, Handle
from ._errors import EngineError, Refused, log
from ._tiers import Tiers
from .guard import Guard

_WARN_SECONDS = 10
_MOST_WAITS = 6  # three tiers, and again after a redaction

_call_names = itertools.count(1)


class Screener:
    """A handle that screens. It always has an answer, engine or no engine."""

    def __init__(self, spec: Mapping[str, Any], tiers: Tiers, *, records: bool = True) -> None:
        self.handle = Handle(spec, tiers.callbacks)
        self._tiers, self._records = tiers, records
        self._warned = -math.inf

    def answer(
        self, crossing: Crossing, guard: Guard, timeout: float, **fields: object
    ) -> tuple[dict[str, Any], bool]:
        """Return the answer, and whether the engine gave it. `timeout` is that of one tier."""
        patience = TIMEOUT + _MOST_WAITS * (crossing.timeout or timeout)
        too_large = False
        if not self._records:
            crossing.host = None
        try:
            try:
                return self._ask(crossing, crossing.body | fields, patience), True
            except Refused as refusal:
                if refusal.status != 413:
                    raise
            too_large = True
            body = crossing.without_text() | {"oversize": True}
            return self.handle.request("POST", "/v1/python/screen", body, host=crossing.host), True
        except EngineError as error:
            # Were this an outage, an id that is too long would be a way past fail="open".
            if isinstance(error, Refused) and error.invalid:
                raise ValueError(error.message) from None
            if time.monotonic() - self._warned > _WARN_SECONDS:
                self._warned = time.monotonic()
                log.warning("text is not being screened, and fail is %s: %s", guard.fail, error)
            return crossing.unanswered(guard, too_large=too_large), False

    def _ask(self, crossing: Crossing, body: dict[str, Any], patience: float) -> Any:
        tiers, handle = self._tiers, self.handle
        if handle.shared:
            if tiers.classifier:
                body = {"votes": self._votes(tiers.classifier, crossing, body)} | body
            return handle.request("POST", "/v1/python/screen", body, timeout=patience)
        route = "/v1/python/screen" if body.keys() & {"background", "votes"} else "/engine/inspect"
        call = str(next(_call_names))
        headers = {"Tollhouse-Call": call, "Tollhouse-Timeout": str(crossing.timeout or 0)}
        crossing.context, crossing.handle = contextvars.copy_context(), handle
        tiers.calls[call] = crossing
        try:
            return handle.request(
                "POST", route, body, timeout=patience, headers=headers, host=crossing.host
            )
        finally:
            del tiers.calls[call]

    def _votes(
        self, classifier: Classifier, crossing: Crossing, body: dict[str, Any]
    ) -> list[dict[str, Any]]:
        """A shared server cannot call back, so it is asked what it would have asked."""
        body = body | {"supports_class": classifier.supports_class}
        question = self.handle.request("POST", "/v1/python/question", body)["question"]
        try:
            return [classifier.vote(question, crossing)] if question else []
        except Exception as error:
            log.warning("the classifier failed with %s", type(error).__name__)
            return [{"verdict": "review"}]
