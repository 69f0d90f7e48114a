"""A policy in the engine, and the calls that hold text and tools to it."""

import os
import traceback
import uuid
import weakref
from collections.abc import Callable, Mapping
from typing import Any, Self

from .._engine.handles import Handle
from .._engine.ledgers import MEMORY, ledger_address, scratch_address
from .._engine.workers import off_loop
from .._errors import log
from .._policy import for_spec, from_policy, to_policy
from .._record.visit import Visit, current_visit
from .._shared import Watch, agree
from .._status import spell
from ..config import load_config
from ..guard import Decision, Guard
from ..models import AgentConfig
from ..session import SessionToken
from .crossing import Crossing
from .messages import Files, Messages, crossing_of
from .rules import Rules
from .screener import Screener
from .tiers import Tiers

SETTINGS = ("classes", "mode", "mode_by_class", "fail", "withheld_template")


class Core:
    """All of a `Firewall` that its adapters need. `settings` win over the config's."""

    config: AgentConfig
    guard: Guard

    def __init__(
        self,
        config: AgentConfig,
        tiers: Tiers,
        settings: dict[str, Any],
        on_decision: Callable[[Decision], object] | None,
        ledger: str | os.PathLike[str] | None,
    ) -> None:
        lasting = ledger == MEMORY and config.extra.get("actions")
        self._tiers = tiers
        self._spec: dict[str, Any] = {
            "ledger": scratch_address() if lasting else ledger_address(ledger)
        }
        self._screener = Screener(self._spec, tiers, agent=config.name)
        self._watch = Watch(self._screener.handle)
        self._adapter_handles: weakref.WeakSet[Handle] = weakref.WeakSet()
        self._apply(config, settings, on_decision)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def reload_config(self, config_path: str | os.PathLike[str]) -> None:
        """Take a new policy, here and in this firewall's adapters. What `guard` shows stays."""
        kept = {key: getattr(self.guard, key) for key in SETTINGS}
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
            policy = agree(handle, config, settings)
            self._tiers.check_shared(policy)
            config = from_policy(policy)
        else:
            spec = self._spec | {"policy": for_spec(wanted := to_policy(config, settings))}
            spec |= self._tiers.spec(wanted)
            answer = handle.define(spec)
            for warning in answer["warnings"] or ():
                log.warning("%s", warning)
            self._spec, policy = spec, answer["policy"]
        self._take(config, policy, on_decision)

    def _follow(self) -> None:
        """Take up the policy that a shared server has now. It may block."""
        if (policy := self._watch.policy()) is not None and from_policy(policy) != self._policy:
            self._take(from_policy(policy), policy, self.guard.on_decision)

    def _take(
        self,
        config: AgentConfig,
        policy: dict[str, Any],
        on_decision: Callable[[Decision], object] | None,
    ) -> None:
        in_force = {k: v for k, v in policy.get("settings", {}).items() if k in SETTINGS}
        self.config, self._policy = config, from_policy(policy)
        self.guard = Guard(**in_force, on_decision=on_decision)

    def inspect(
        self,
        payload: str | Messages = "",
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
        files: Files = (),
    ) -> Decision:
        """Screen a string, or the last message of a list, with any files, and say what to do.

        It waits for the verdict in every mode. A classifier or engine that fails gives a
        review, which `fail` decides. With a `conversation_id` the firewall keeps the session,
        and what `authorize` needs to know.
        """
        rest = conversation_id, start_run, thread_id, files
        crossing = crossing_of(
            payload, cls, window, session, boundary, timeout, agent_prompt, *rest
        )
        return self._announce(self._decide(crossing))

    async def ainspect(
        self,
        payload: str | Messages = "",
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
        files: Files = (),
    ) -> Decision:
        """`inspect`, without holding up the event loop."""
        rest = conversation_id, start_run, thread_id, files
        crossing = crossing_of(
            payload, cls, window, session, boundary, timeout, agent_prompt, *rest
        )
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
        rejected: bool = False,
        approver: str = "",
        dir: str | os.PathLike[str] | None = None,
        wait: float = 0,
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
        fields |= {"rejected": rejected, "approver": approver, "wait": wait}
        if dir is not None:
            fields["dir"] = os.path.abspath(dir)
        self._follow()
        rules = self._rules(self._screener, conversation)
        return rules.authorize(tool, args, spell(tool_call_id) or "", visit, **fields)

    def _rules(self, screener: Screener, conversation_id: str) -> Rules:
        return Rules(lambda: self._policy, screener, conversation_id, self._announce)

    def _decide(self, crossing: Crossing) -> Decision:
        self._follow()
        rules = None
        if crossing.conversation_id:
            rules = self._rules(self._screener, crossing.conversation_id)
            rules.before(crossing.cls)
        answer, heard = self._screener.answer(crossing, self.guard, self._policy.timeout)
        if rules and (heard or answer["action"] != "reject"):
            rules.after(heard)
        return crossing.decision(answer)

    def _announce(self, decision: Decision) -> Decision:
        if on_decision := self.guard.on_decision:
            try:
                on_decision(decision)
            except Exception as error:
                # Its message may quote the payload, and its frames cannot.
                frames = "".join(traceback.format_tb(error.__traceback__))
                log.error("on_decision raised %s\n%s", type(error).__name__, frames.rstrip())
        return decision

    def _adapter_screener(self, **spec: object) -> Screener:
        screener = Screener(self._spec | spec, self._tiers, agent=self._screener.handle.agent)
        if not screener.handle.shared:
            self._adapter_handles.add(screener.handle)
        return screener
