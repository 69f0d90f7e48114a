"""The firewall: a policy, and the calls that hold text to it."""

from __future__ import annotations

import itertools
import os
import traceback
import uuid
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, Self, overload

from . import _shared
from ._crossing import Crossing
from ._engine import Handle, ledger_address
from ._errors import log
from ._messages import Messages, crossing_of, messages_of
from ._policy import for_spec, from_policy, to_policy
from ._rules import Rules
from ._screener import Screener
from ._status import spell
from ._tiers import FromEnvironment, Tiers, load_model
from ._visit import Visit, current_visit
from ._workers import off_loop
from .config import load_config
from .detectors import AttackDetector, AttackDetectorEnsemble
from .guard import Decision, Guard
from .llm import Provider
from .metrics import Metrics
from .models import CLASSES, AgentConfig, EvalResult, Turn
from .session import SessionToken

if TYPE_CHECKING:
    from .integrations.langchain import TollhouseMiddleware
    from .integrations.pydantic_ai import TollhouseCapability

__all__ = ["AttackDetector", "AttackDetectorEnsemble", "Firewall"]

# Each framework's adapter, and the package that it needs.
_ADAPTERS = {
    "langchain": ("TollhouseMiddleware", "langchain>=1.3"),
    "pydantic_ai": ("TollhouseCapability", "pydantic-ai-slim>=2"),
}
_SETTINGS = ("classes", "mode", "mode_by_class", "fail", "withheld_template")


class Firewall:
    """Screens text under one policy. Threads and tasks may share it.

    Options left as None take the policy's value. An invalid one raises ValueError, and an
    engine that cannot be started raises EngineError.
    """

    config: AgentConfig
    guard: Guard
    metrics: Metrics

    def __init__(
        self,
        config: AgentConfig | None = None,
        streamer: Any = None,
        ensemble: Any = None,
        scope_classifier: Any = None,
        *,
        classes: Iterable[str] | None = None,
        mode: str | None = None,
        mode_by_class: Mapping[str, str] | None = None,
        fail: str | None = None,
        on_decision: Callable[[Decision], object] | None = None,
        withheld_template: str | None = None,
        on_refusal: str | None = None,
        ledger: str | os.PathLike[str] | None = None,
    ) -> None:
        if not isinstance(config, AgentConfig | None):
            raise TypeError("config is not an AgentConfig: for a file, use Firewall.from_config")
        if on_refusal not in (None, "block", "review"):
            raise ValueError(f"on_refusal is {on_refusal!r}: use block or review")
        if on_decision is not None and not callable(on_decision):
            raise ValueError("on_decision cannot be called: give a function of one Decision")
        if classes is not None:
            classes = [classes] if isinstance(classes, str) else list(classes)
        by_class = None if mode_by_class is None else dict(mode_by_class)
        given = zip(_SETTINGS, (classes, mode, by_class, fail, withheld_template), strict=True)

        self.metrics = Metrics()
        self._tiers = Tiers(streamer, ensemble, scope_classifier, on_refusal)
        self._spec: dict[str, Any] = {"ledger": ledger_address(ledger)}
        self._screener = Screener(self._spec, self._tiers)
        self._adapter_handles: weakref.WeakSet[Handle] = weakref.WeakSet()
        # Counted here, since a new engine would take any request for its conversation's first.
        self._crossings_in = lru_cache(4096)(lambda conversation_id: itertools.count())
        settings = {key: value for key, value in given if value is not None}
        self._apply(config or AgentConfig(), settings, on_decision)

    @classmethod
    def from_config(
        cls,
        config_path: str | os.PathLike[str],
        provider: Provider | Mapping[str, Any] | None = None,
        model_path: str | os.PathLike[str] | None = None,
        detector_script: str | os.PathLike[str] | None = None,
        attack_detectors: Sequence[Mapping[str, Any]] | None = None,
        consensus: int | None = None,
        classes: Iterable[str] | None = None,
        mode: str | None = None,
        mode_by_class: Mapping[str, str] | None = None,
        fail: str | None = None,
        on_decision: Callable[[Decision], object] | None = None,
        withheld_template: str | None = None,
        on_refusal: str | None = None,
        *,
        scope_classifier: Any = None,
        ledger: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Make a firewall from a policy file, and the judge that the environment names, if any.

        `model_path` is a file from `tollhouse train`, or a .hbfw with its `detector_script`.
        `ledger` is a SQLite path or a postgres:// URL.
        """
        config = load_config(config_path)
        if model_path is not None:
            if scope_classifier is not None:
                raise ValueError("model_path and scope_classifier are both tier 2: give one")
            scope_classifier = load_model(model_path, detector_script)
        elif detector_script is not None:
            raise ValueError("detector_script has no weights: give its .hbfw file as model_path")
        ensemble = None
        if attack_detectors:
            votes = 1 if consensus is None else consensus
            ensemble = AttackDetectorEnsemble(attack_detectors, votes)
        elif consensus is not None:
            config.extra["consensus"] = consensus
        return cls(
            config,
            streamer=FromEnvironment(provider),
            ensemble=ensemble,
            scope_classifier=scope_classifier,
            classes=classes,
            mode=mode,
            mode_by_class=mode_by_class,
            fail=fail,
            on_decision=on_decision,
            withheld_template=withheld_template,
            on_refusal=on_refusal,
            ledger=ledger,
        )

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def reload_config(self, config_path: str | os.PathLike[str]) -> None:
        """Take a new policy, here and in this firewall's adapters. What `guard` shows stays."""
        kept = {key: getattr(self.guard, key) for key in _SETTINGS}
        kept["withheld_template"] = kept["withheld_template"] or ""
        self._apply(load_config(config_path), kept, self.guard.on_decision)
        for handle in list(self._adapter_handles):
            handle.define({**(handle.spec or {}), **self._spec})

    def _apply(
        self,
        config: AgentConfig,
        settings: dict[str, Any],
        on_decision: Callable[[Decision], object] | None,
    ) -> None:
        handle = self._screener.handle
        if handle.shared:
            policy = _shared.agree(handle, config, settings)
            self._tiers.check_shared(policy)
            config, self._reporter = from_policy(policy), self._screener
        else:
            spec = self._spec | {"policy": for_spec(wanted := to_policy(config, settings))}
            spec |= self._tiers.spec(wanted)
            answer = handle.define(spec)
            for warning in answer["warnings"] or ():
                log.warning("%s", warning)
            self._spec, policy = spec, answer["policy"]
            # evaluate judges every class, enforces nothing and records nothing.
            mode = "passthrough" if config.mode == "passthrough" else "log"
            report = to_policy(config, {"classes": CLASSES, "mode": mode, "mode_by_class": {}})
            report_spec = spec | {"policy": for_spec(report), "ledger": ""}
            self._reporter = Screener(report_spec, self._tiers, records=False)
        in_force = {k: v for k, v in policy.get("settings", {}).items() if k in _SETTINGS}
        self.config, self._policy = config, from_policy(policy)
        self.guard = Guard(**in_force, on_decision=on_decision)

    def inspect(
        self,
        payload: str | Messages,
        cls: str = "request",
        *,
        window: Messages | None = None,
        session: SessionToken = None,
        boundary: dict[str, Any] | None = None,
        timeout: float | None = None,
        agent_prompt: str = "",
        conversation_id: str = "",
        start_run: bool = False,
        thread_id: str = "",
    ) -> Decision:
        """Screen a string, or the last message of a list, and say what to do with it.

        It waits for the verdict in every mode. A classifier or engine that fails gives a
        review, which `fail` decides. With a `conversation_id` the firewall keeps the session,
        and what `authorize` needs to know.
        """
        ids = conversation_id, start_run, thread_id
        crossing = crossing_of(payload, cls, window, session, boundary, timeout, agent_prompt, *ids)
        return self._announce(self._decide(crossing))

    async def ainspect(
        self,
        payload: str | Messages,
        cls: str = "request",
        *,
        window: Messages | None = None,
        session: SessionToken = None,
        boundary: dict[str, Any] | None = None,
        timeout: float | None = None,
        agent_prompt: str = "",
        conversation_id: str = "",
        start_run: bool = False,
        thread_id: str = "",
    ) -> Decision:
        """`inspect`, without holding up the event loop."""
        ids = conversation_id, start_run, thread_id
        crossing = crossing_of(payload, cls, window, session, boundary, timeout, agent_prompt, *ids)
        answer = await self._screener.answer_on_loop(crossing, self.guard, self._policy.timeout)

        def finish() -> Decision:
            return self._announce(crossing.decision(answer) if answer else self._decide(crossing))

        return finish() if answer and not self.guard.on_decision else await off_loop(finish)

    def authorize(
        self,
        tool: str,
        args: Mapping[str, Any] | str | None = None,
        *,
        conversation_id: str,
        thread_id: str = "",
        tool_call_id: str = "",
        request_id: str = "",
        approval: str = "",
        unattended: bool = False,
    ) -> Decision:
        """Hold a call to the action rules, given what `inspect` saw in its conversation.

        Run the tool only if the action is "pass". Without an engine, a tool with rules is denied.
        """
        if not (isinstance(tool, str) and tool and (conversation := spell(conversation_id))):
            raise ValueError("give the tool's name, and the conversation_id that inspect was given")
        visit, thread = current_visit.get(), spell(thread_id) or ""
        if not visit or thread not in ("", visit.thread_id):
            visit = Visit(thread)
        # The id lets a request that the engine died under be sent again.
        request = spell(request_id) or uuid.uuid4().hex
        fields = {"request_id": request, "approval": approval, "unattended": unattended}
        rules = Rules(self, self._screener, conversation)
        return rules.authorize(tool, args, spell(tool_call_id) or "", visit, **fields)

    def evaluate(
        self,
        user_prompt_or_conversation: str | Messages,
        agent_prompt: str = "",
        session_turns: Iterable[Turn] | None = None,
        session_id: str = "",
        timeout: float | None = None,
        cls: str = "request",
        *,
        window: Messages | None = None,
        session: SessionToken = None,
        boundary: dict[str, Any] | None = None,
    ) -> EvalResult:
        """Report a verdict and attach no action. A classifier's exception is raised here."""
        window = window or messages_of(session_turns or ())
        payload = user_prompt_or_conversation
        crossing = crossing_of(payload, cls, window, session, boundary, timeout, agent_prompt)
        answer, _ = self._reporter.answer(crossing, Guard(), self._policy.timeout)
        if crossing.error:
            raise crossing.error
        decision = crossing.decision(answer)
        result = decision.result or EvalResult(
            explanation=decision.explanation, prompt=crossing.payload, session=decision.session
        )
        result.session_id = session_id
        self.metrics._record(result)
        return result

    @overload
    def adapt_to(self, framework: Literal["langchain"], **options: Any) -> TollhouseMiddleware: ...
    @overload
    def adapt_to(
        self, framework: Literal["pydantic_ai"], **options: Any
    ) -> TollhouseCapability: ...
    @overload
    def adapt_to(self, framework: str, **options: Any) -> Any: ...
    def adapt_to(self, framework: str, **options: Any) -> Any:
        """Return a new adapter that attaches this firewall to a framework's agent."""
        if framework not in _ADAPTERS:
            raise ValueError(f"unknown framework {framework!r}: use {' or '.join(_ADAPTERS)}")
        name, package = _ADAPTERS[framework]
        try:
            module = import_module(f".integrations.{framework}", __package__)
        except ImportError as error:
            raise type(error)(f"{error}: pip install '{package}'", name=error.name) from error
        return getattr(module, name)(self, **options)

    def _decide(self, crossing: Crossing) -> Decision:
        name = crossing.conversation_id
        if name and next(self._crossings_in(name)) and crossing.cls == "request":
            Rules(self, self._screener, name).resume()
        return crossing.decision(self._answer(self._screener, crossing)[0])

    def _answer(
        self, screener: Screener, crossing: Crossing, **fields: object
    ) -> tuple[dict[str, Any], bool]:
        answer, heard = screener.answer(crossing, self.guard, self._policy.timeout, **fields)
        if not heard and crossing.conversation_id and self._policy.extra.get("actions"):
            screener.unheard.add(crossing.conversation_id)
        return answer, heard

    def _announce(self, decision: Decision) -> Decision:
        if decision.result:
            self.metrics._record(decision.result)
        if on_decision := self.guard.on_decision:
            try:
                on_decision(decision)
            except Exception as error:
                # Its message may quote the payload, and its frames cannot.
                frames = "".join(traceback.format_tb(error.__traceback__))
                log.error("on_decision raised %s\n%s", type(error).__name__, frames.rstrip())
        return decision

    def _adapter_screener(self, **spec: object) -> Screener:
        screener = Screener(self._spec | spec, self._tiers)
        if not screener.handle.shared:
            self._adapter_handles.add(screener.handle)
        return screener
