"""Takes crossings to the engine, and runs the user's classifier when the engine asks."""

import contextvars
import itertools
import math
import time
from collections.abc import Mapping
from typing import Any

from ._crossing import Crossing
from ._engine import TIMEOUT, Handle
from ._errors import EngineError, Refused, log
from .guard import Guard

_VERDICTS = {"BLOCK": "block", "ALLOW": "pass"}
_WARN_SECONDS = 10

_call_names = itertools.count(1)


class Classifier:
    """The user's scope_classifier, as the engine's tier 2."""

    def __init__(self, model: Any) -> None:
        if not callable(getattr(model, "classify", None)):
            raise ValueError("scope_classifier has no method classify(conversation): add one")
        self._model = model
        self.supports_class = bool(getattr(model, "supports_class", False))
        #: The crossings whose callers are waiting, by the name of the call.
        self.calls: dict[str, Crossing] = {}

    def __call__(self, question: dict[str, Any], call: str) -> dict[str, Any]:
        crossing = self.calls.get(call)
        if crossing is None or crossing.context is None:
            return self.vote(question, crossing)
        return crossing.context.copy().run(self.vote, question, crossing)

    def vote(self, question: dict[str, Any], crossing: Crossing | None) -> dict[str, Any]:
        last = {"u": question["payload"], "a": crossing.agent_prompt if crossing else ""}
        try:
            model = self._model
            if question["elevated"] and hasattr(model, "tightened"):
                model = model.tightened()
            options = {"cls": question["cls"]} if self.supports_class else {}
            answer = model.classify([*question["turns"], last], **options)
            return {
                "verdict": _VERDICTS.get(answer.get("decision"), "review"),
                "category": _text(answer.get("category")),
                "explanation": _text(answer.get("explanation")),
                "attack": _number(answer.get("attack_probability")),
            }
        except Exception as error:
            if crossing:
                crossing.error = error
            raise


def _text(value: object) -> str:
    return str(getattr(value, "value", value) or "")


def _number(value: Any) -> float:
    """A probability that cannot be read must not undo the block that came with it."""
    try:
        return float(value) if math.isfinite(float(value)) else 0.0
    except (TypeError, ValueError):
        return 0.0


class Screener:
    """A handle that screens. It always has an answer, engine or no engine."""

    def __init__(self, spec: Mapping[str, Any], classifier: Classifier | None) -> None:
        self.handle = Handle(spec, {"classify": classifier} if classifier else None)
        self._classifier = classifier
        self._warned = -math.inf

    def answer(
        self, crossing: Crossing, guard: Guard, timeout: float, **fields: object
    ) -> tuple[dict[str, Any], bool]:
        """Return the answer, and whether the engine gave it. `timeout` is that of one tier."""
        patience = TIMEOUT + 2 * (crossing.timeout or timeout)
        too_large = False
        try:
            try:
                return self._ask(crossing, crossing.body | fields, patience), True
            except Refused as refusal:
                if refusal.status != 413:
                    raise
            too_large = True
            body = crossing.without_text() | {"oversize": True}
            return self.handle.request("POST", "/v1/screen", body), True
        except EngineError as error:
            # Were this an outage, an id that is too long would be a way past fail="open".
            if isinstance(error, Refused) and error.code in ("invalid_request", "invalid_json"):
                raise ValueError(error.message) from None
            if time.monotonic() - self._warned > _WARN_SECONDS:
                self._warned = time.monotonic()
                log.warning("text is not being screened, and fail is %s: %s", guard.fail, error)
            return crossing.unanswered(guard, too_large=too_large), False

    def _ask(self, crossing: Crossing, body: dict[str, Any], patience: float) -> Any:
        classifier, handle = self._classifier, self.handle
        headers = {"Tollhouse-Timeout": str(crossing.timeout)} if crossing.timeout else {}
        if classifier is None:
            return handle.request("POST", "/v1/screen", body, timeout=patience, headers=headers)
        if handle.shared:
            body = {"votes": self._votes(classifier, crossing, body)} | body
            return handle.request("POST", "/v1/screen", body, timeout=patience)
        call = headers["Tollhouse-Call"] = str(next(_call_names))
        crossing.context = contextvars.copy_context()
        classifier.calls[call] = crossing
        try:
            return handle.request("POST", "/v1/screen", body, timeout=patience, headers=headers)
        finally:
            del classifier.calls[call]

    def _votes(
        self, classifier: Classifier, crossing: Crossing, body: dict[str, Any]
    ) -> list[dict[str, Any]]:
        """A shared server cannot call back, so it is asked what it would have asked."""
        body = body | {"supports_class": classifier.supports_class}
        question = self.handle.request("POST", "/v1/question", body)["question"]
        try:
            return [classifier.vote(question, crossing)] if question else []
        except Exception as error:
            log.warning("the classifier failed with %s", type(error).__name__)
            return [{"verdict": "review"}]
