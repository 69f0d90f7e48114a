"""What a firewall adds to the built-in detector, as the engine takes it."""

import base64
import contextvars
import json
import os
from collections.abc import Mapping
from typing import Any

from ._classifier import Classifier
from ._crossing import Crossing
from ._engine import Callback
from ._streams import Streams
from .detectors import AttackDetector, AttackDetectorEnsemble
from .hbfw import HBFW, load_hbfw, load_model_class
from .llm import LLMStreamer, Provider

_JUDGE_VARIABLES = ("TOLLHOUSE_JUDGE_", "HUMANBOUND_FIREWALL_", "HB_FIREWALL_")
_READ_LIMIT = 9 << 20  # enough for the engine to see that a file is past its limit


class FromEnvironment:
    """Stands for a streamer: the judge that a provider, the variables and the policy name."""

    def __init__(self, provider: Provider | Mapping[str, Any] | None) -> None:
        self.streamer = None if provider is None else LLMStreamer(provider)


class TrainedModel:
    """A file from `tollhouse train`. Its contents are kept, for each engine that needs them."""

    def __init__(self, name: str, data: bytes) -> None:
        self.spec = {"name": name, "data": base64.b64encode(data).decode()}


def load_model(path: str | os.PathLike[str], script: str | os.PathLike[str] | None) -> Any:
    with open(path, "rb") as file:
        data = file.read(_READ_LIMIT)
    if not data.startswith(b"PK"):
        return TrainedModel(os.fspath(path), data)
    if script is None:
        raise ValueError(
            f"{os.fspath(path)} is a .hbfw file, which holds only weights: "
            "pass the detector_script that it was trained with"
        )
    model_class = load_model_class(script)
    model = HBFW(model_class("attack"), model_class("benign"))
    model.load(*load_hbfw(path))
    return model


class Tiers:
    """One firewall's detectors, classifier and judge, and the callbacks that run them."""

    def __init__(
        self, streamer: Any, ensemble: Any, classifier: Any, on_refusal: str | None
    ) -> None:
        #: The crossings whose callers are waiting, by the name of the call.
        self.calls: dict[str, Crossing] = {}
        self.callbacks: dict[str, Callback] = {"detect": self._detect}
        self.classifier: Classifier | None = None
        self._ensemble = ensemble
        self._detectors: dict[str, Any] = {}
        self._written: dict[str, AttackDetector] = {}
        self._spec: dict[str, Any] = {"on_refusal": on_refusal}

        if isinstance(classifier, TrainedModel):
            self._spec["model"] = classifier.spec
        elif classifier is not None:
            self.classifier = own = Classifier(classifier)
            self._spec["classifier"] = {"supports_class": own.supports_class}
            self.callbacks["classify"] = lambda question, call: self._context(call).run(
                own.vote, question, self.calls.get(call)
            )
        self._from_environment = isinstance(streamer, FromEnvironment)
        if self._from_environment:
            streamer = streamer.streamer
        if _is_plain(streamer, LLMStreamer, "ping"):
            self._spec["provider"] = streamer._settings
        elif streamer is not None:
            streams, self._spec["streamer"] = Streams(streamer), True
            self.callbacks["stream"] = lambda args, call: streams.next(
                args, self._context(call), self.calls.get(call)
            )
            self.callbacks["stream_end"] = streams.end
        if ensemble is not None and not callable(getattr(ensemble, "evaluate", None)):
            raise ValueError("the ensemble has no method evaluate: give an AttackDetectorEnsemble")

    def check_shared(self, policy: Mapping[str, Any]) -> None:
        """Refuse what a shared server would leave out in silence."""
        if self._ensemble is not None or self._spec.keys() & {"model", "provider", "streamer"}:
            raise ValueError(
                "a judge, detectors or a trained model were given, but TOLLHOUSE_URL is set and "
                "that server's own hold: configure them there, or unset TOLLHOUSE_URL"
            )
        theirs = policy.get("judge", {}).get("on_refusal", "block")
        if self._spec["on_refusal"] not in (None, theirs):
            raise ValueError(f"the server at TOLLHOUSE_URL has on_refusal {theirs}: leave it out")

    def spec(self, policy: Mapping[str, Any]) -> dict[str, Any]:
        """The engine's spec under a policy, with the variables as they are now."""
        judge = policy.get("judge")
        judge = judge if isinstance(judge, Mapping) else {}
        prefixes = _JUDGE_VARIABLES if self._from_environment or judge.get("provider") else ()
        names = [name for name in os.environ if name.startswith(prefixes)]
        if isinstance(key := judge.get("api_key_env"), str) and key in os.environ:
            names.append(key)  # as the policy spells it, which Windows may not
        environment = {name: os.environ[name] for name in names}
        detectors: list[Any]
        if self._ensemble is None:
            written = policy.get("attack_detectors") or ()
            detectors, consensus = [self._from_policy(entry) for entry in written], 0
        elif _is_plain(self._ensemble, AttackDetectorEnsemble, "evaluate"):
            detectors, consensus = self._ensemble.detectors, self._ensemble.consensus
        else:
            detectors, consensus = [_Panel(self._ensemble)], 1
        entries = [self._entry(detector, environment) for detector in detectors]
        return self._spec | {
            "environment": environment,
            "detectors": entries,
            "consensus": consensus,
        }

    def _from_policy(self, entry: Any) -> AttackDetector:
        """A reloaded policy keeps the models that it has loaded."""
        return self._written.setdefault(json.dumps(entry), AttackDetector(entry))

    def _entry(self, detector: Any, environment: dict[str, str]) -> dict[str, Any]:
        if _is_plain(detector, AttackDetector, "score"):
            if not detector._config.get("model"):
                environment.update(detector._environment())
                return {"http": detector._config}
            detector._load()
        self._detectors[name := str(id(detector))] = detector
        return {"python": name}

    def _context(self, call: str) -> contextvars.Context:
        crossing = self.calls.get(call)
        return crossing.context.copy() if crossing and crossing.context else contextvars.Context()

    def _detect(self, args: dict[str, Any], call: str) -> float:
        payload, lines = args["question"]["payload"], []
        for turn in args["question"]["turns"][-3:]:
            lines += [f"{who}: {turn[k]}" for who, k in (("User", "u"), ("Agent", "a")) if turn[k]]
        conversation = "\n".join([*lines, f"User: {payload}"])
        score = self._detectors[args["name"]].score
        try:
            return float(self._context(call).run(score, payload, conversation))
        except Exception as error:
            # Its message may quote a key.
            raise RuntimeError(f"a detector gave no score ({type(error).__name__})") from None


class _Panel:
    """An ensemble with a rule of its own, as one detector."""

    def __init__(self, ensemble: Any) -> None:
        self._ensemble = ensemble

    def score(self, prompt: str, conversation: str) -> float:
        attack, score = self._ensemble.evaluate(prompt, conversation)
        return max(float(score), 0.51) if attack else min(float(score), 0.5)


def _is_plain(value: object, kind: type, method: str) -> bool:
    """Whether the engine can stand in for an object, whose method nobody has replaced."""
    function = getattr(getattr(value, method, None), "__func__", None)
    return isinstance(value, kind) and getattr(function, "__module__", "") == kind.__module__
