"""The hooks of a Pydantic AI run."""

import asyncio
import copy
import uuid
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

from pydantic_ai import DeferredToolRequests, DeferredToolResults, ModelRetry, RunContext
from pydantic_ai.capabilities import (
    AbstractCapability,
    CapabilityOrdering,
    WrapModelRequestHandler,
    WrapOutputProcessHandler,
    WrapOutputValidateHandler,
    WrapRunHandler,
    WrapToolExecuteHandler,
)
from pydantic_ai.exceptions import (
    ApprovalRequired,
    CallDeferred,
    SkipToolExecution,
    UnexpectedModelBehavior,
)
from pydantic_ai.messages import (
    AgentStreamEvent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturn,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.output import OutputContext
from pydantic_ai.run import AgentRunResult
from pydantic_ai.tools import ToolDefinition, ToolDenied

from ..._engine.workers import off_loop
from ..._record.bills import Bill
from .._base import Adapter
from .._pieces import Change, Piece, Reading, as_text, jsonable
from .._replies import ReplyFilter
from .._run import Run
from .._screening import Outcome
from ._approvals import authorize, declined, inside_a_tool, unanswerable
from ._compaction import Compaction, charged
from ._content import definition_of, read, redefined, replaced
from ._deferral import allows_deferral, answer, declares_deferral, has_handler
from ._history import as_written, history_of, piece_of, readable, substitute
from ._meter import Meter
from ._outputs import calls_of, filtered_outputs
from ._stream import FilteredModel

# Early 2.x releases have no hook for each attempt.
_PREPARES = hasattr(AbstractCapability, "prepare_model_request")


class RequestRejected(UnexpectedModelBehavior):
    """The prompt was rejected, and the agent's output type cannot hold the notice.

    `message` is the notice. The model was not called.
    """


class TollhouseCapability(Adapter, AbstractCapability[Any]):
    """Screens all that an agent's model reads, and holds its tool calls to the action rules.

    Get one from `firewall.adapt_to("pydantic_ai")`. Any number of agents and runs may share it.
    """

    _framework = "pydantic_ai"
    _request_hook = "before_run"
    _tool_hook = "wrap_tool_execute"
    _check_hook = "wrap_model_request"

    # Only the copy that for_run makes has these.
    _run: Run
    _given: set[int]
    _meter: Meter
    _rejection = ""
    _prompt_change: Change | None = None
    _failed_visit = ""
    _answered = _streaming = False
    _filter: ReplyFilter | None = None
    _deferring: bool | None = None
    _written: object = None
    _outputs: Container[str] = ()
    _compaction: Compaction | None = None
    #: The request under way, and the bills of its compactions that are yet to be charged.
    _request: ModelRequestContext
    _compacted: list[Bill]

    __eq__, __hash__ = object.__eq__, object.__hash__

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        # Nearest the model and the tools, it sees what the others have changed.
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        mine = copy.copy(self)
        conversation_id = str(ctx.conversation_id or ctx.run_id)
        mine._run = Run(self, conversation_id, inside_a_tool(), ctx.metadata)
        mine._given, mine._meter = set(), Meter(mine._run)
        mine._rejection, mine._answered, mine._compacted = "", False, []
        return mine

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        if not self._run.journey.recorded:
            return await handler()
        try:
            result = await handler()
        except BaseException as error:
            failure = ctx.messages, type(error).__name__, self._failed_visit
            await asyncio.shield(off_loop(lambda: self._meter.failed(*failure)))
            raise
        await off_loop(lambda: self._finish(result))
        return result

    def _finish(self, result: AgentRunResult[Any]) -> None:
        run, messages = self._run, result.all_messages()
        self._meter.end(messages)
        if not isinstance(result.output, DeferredToolRequests):
            return run.journey.close("DONE")
        for call in (*result.output.approvals, *result.output.calls):
            key = _visit_key(messages, call)
            run.enter(call.tool_name, key, parallel=True)
            run.exit(key, "WAITING")

    async def before_run(self, ctx: RunContext[Any]) -> None:
        await off_loop(lambda: self._start(ctx))

    def _start(self, ctx: RunContext[Any]) -> None:
        messages = list(ctx.messages)
        self._given = set(map(id, messages))
        if ctx.prompt is not None:
            messages.append(ModelRequest([UserPromptPart(ctx.prompt)]))
        history = history_of(messages)
        # A UI adapter leaves the prompt at the end of the history.
        last = history.kinds[len(history.kinds) - len(messages[-1].parts) :] if messages else []
        ends_in_prompt = not any(issubclass(kind, ToolReturnPart) for kind in last)
        numbered = enumerate(last if ends_in_prompt else (), len(history.kinds) - len(last))
        prompts = [i for i, kind in numbered if kind is UserPromptPart]
        key = self._meter.begin() if prompts else ""
        outcome = self._run.screen.history(history, key, prompts=prompts)
        if outcome.rejection and prompts:
            self._rejection = outcome.rejection
            self._prompt_change = outcome.changes.get(prompts[-1], {}).get(0)

    async def wrap_model_request(
        self,
        ctx: RunContext[Any],
        *,
        request_context: ModelRequestContext,
        handler: WrapModelRequestHandler,
    ) -> ModelResponse:
        for part, approval in declined(self._run, ctx.messages):
            call = part.tool_name, part.tool_call_id, _visit_key(ctx.messages, part), approval
            await off_loop(partial(self._run.decline, *call))
        if change := self._prompt_change:
            kinds, self._prompt_change = history_of(ctx.messages).kinds, None
            prompt = max(i for i, kind in enumerate(kinds) if kind is UserPromptPart)
            ctx.messages[:] = readable(ctx.messages, {prompt: {0: change}}, stored=self._given)
        elif not self._rejection:
            # Here the history is cleaned before anything can summarise or store it.
            await off_loop(lambda: self._clean(ctx, request_context))
        if self._rejection:
            return await self._decline(self._rejection, request_context)
        if not _PREPARES:
            request_context.messages = as_written(request_context.messages, self._reasoning)
        self._request = request_context
        try:
            response = await handler(request_context)
        except BaseException as error:
            # A run that only compacts ends before its request is sent.
            unsent = self._compaction and not isinstance(error, asyncio.CancelledError)
            self._end_compaction(ctx.messages)
            if unsent or isinstance(error, Exception):
                await off_loop(self._meter.refused)
            if unsent and not isinstance(error, Exception):
                await off_loop(self._meter.done)
            raise
        finally:
            self._end_compaction(ctx.messages)
            if self._compacted:
                await asyncio.shield(off_loop(self._charge_compactions))
        await off_loop(self._meter.done)
        return response

    @property
    def _reasoning(self) -> dict[str, str]:
        return self._run.calls.reasoning

    @property
    def has_on_event(self) -> bool:
        # Or every request would be streamed. The one event that we want comes at once all the same.
        return False

    def listens_to(self, event: AgentStreamEvent) -> bool:
        return event.event_kind == "compaction_start"

    async def on_event(self, ctx: RunContext[Any], *, event: Any) -> None:
        if self.listens_to(event):
            self._end_compaction()
            self._compaction = Compaction(ctx, event.provider_name, event.model_name)

    def _end_compaction(self, stored: Sequence[ModelMessage] = ()) -> None:
        if self._compaction and (bill := self._compaction.end([*self._request.messages, *stored])):
            self._compacted.append(bill)
        self._compaction = None

    def _charge_compactions(self) -> None:
        while self._compacted:
            self._meter.also(self._compacted.pop(0))

    def _clean(
        self,
        ctx: RunContext[Any],
        request: ModelRequestContext,
        definitions: list[dict[str, Any]] | None = None,
    ) -> Outcome:
        key, screen = self._meter.begin(), self._run.screen
        outcome = screen.history(history_of(request.messages), key, definitions=definitions)
        to_send = readable(request.messages, outcome.changes)
        if outcome.changes:
            kept = screen.history(history_of(ctx.messages), key)
            ctx.messages[:] = readable(ctx.messages, kept.changes, stored=self._given)
            request.messages = to_send
        self._rejection = self._rejection or outcome.rejection
        return outcome

    async def _decline(self, notice: str, request_context: ModelRequestContext) -> ModelResponse:
        await off_loop(lambda: self._meter.done("REJECTED"))
        wanted = request_context.model_request_parameters
        # A second request means that an output validator refused the notice.
        if self._answered or wanted.output_object or not wanted.allow_text_output:
            raise RequestRejected(notice)
        self._answered = True
        return ModelResponse(parts=[TextPart(notice)], model_name="tollhouse")

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        await off_loop(lambda: self._last_check(ctx, request_context))
        if _PREPARES:
            request_context.messages = as_written(request_context.messages, self._reasoning)
        return request_context

    if not _PREPARES:
        before_model_request = prepare_model_request

    def _last_check(self, ctx: RunContext[Any], request_context: ModelRequestContext) -> None:
        if self._rejection:  # early 2.x releases come here before wrap_model_request
            return
        self._streaming = getattr(request_context, "streaming", False)
        parameters = request_context.model_request_parameters
        tools, outputs = parameters.function_tools, [t.name for t in parameters.output_tools]
        self._outputs = filtered_outputs(self._run.rules, ctx, outputs)
        outcome = self._clean(ctx, request_context, [definition_of(tool) for tool in tools])
        if outcome.rejection:
            raise RequestRejected(outcome.rejection)
        if changes := outcome.definitions:
            kept = [
                redefined(tool, bare) if (bare := changes.get(i)) else tool
                for i, tool in enumerate(tools)
                if changes.get(i, True)
            ]
            request_context.model_request_parameters = replace(parameters, function_tools=kept)
        self._meter.reserve(request_context, outcome.size)
        if not hasattr(AbstractCapability, "get_wrapper_model"):  # in early 2.x releases
            request_context.model = FilteredModel(request_context.model, self._new_filter)

    def get_wrapper_model(self, model: Model) -> Model | None:
        self._end_compaction()  # This is the first hook after one.
        return FilteredModel(model, self._new_filter) if self._streaming else None

    def _new_filter(self) -> tuple[ReplyFilter | None, Container[str]]:
        self._filter = self._run.screen.reply_filter()
        return self._filter, self._outputs

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        charged(ctx, response.usage)
        return await off_loop(lambda: self._replied(response))

    def _replied(self, response: ModelResponse) -> ModelResponse:
        self._charge_compactions()
        self._meter.charge(response)
        parts = list(response.parts)
        said = [(i, piece_of(part)) for i, part in enumerate(parts)]
        for i, part in enumerate(parts):
            if isinstance(part, ToolCallPart) and part.tool_name in self._outputs:
                said.append((i, Piece("assistant", Reading([as_text(jsonable(part.args))]))))
        changes = self._run.screen.reply([p for _, p in said], self._meter.key, self._filter)
        for n, change in changes.items():
            parts[said[n][0]] = substitute(parts[said[n][0]], change)
        return replace(response, parts=parts) if changes else response

    async def before_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
    ) -> dict[str, Any]:
        key = _visit_key(ctx.messages, call)
        can_ask = has_handler(ctx, type(self)) or await self._defers(ctx, call.tool_name)
        await off_loop(lambda: authorize(self._run, ctx, call, tool_def, args, key, can_ask))
        return args

    async def _defers(self, ctx: RunContext[Any], tool: str = "") -> bool:
        if self._deferring is None:
            if tool and "ask" not in self._run.rules.of(tool).values():
                return declares_deferral(ctx)
            self._deferring = await allows_deferral(ctx)
        return self._deferring

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        if (denials := unanswerable(requests)) and not await self._defers(ctx):
            return DeferredToolResults(approvals=denials)
        return None

    async def wrap_output_validate(
        self,
        ctx: RunContext[Any],
        *,
        output_context: OutputContext,
        output: Any,
        handler: WrapOutputValidateHandler,
    ) -> Any:
        answer(output_context)
        return await handler(output)

    async def before_output_validate(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any
    ) -> Any:
        self._written = output
        return output

    async def wrap_output_process(
        self,
        ctx: RunContext[Any],
        *,
        output_context: OutputContext,
        output: Any,
        handler: WrapOutputProcessHandler,
    ) -> Any:
        answer(output_context)
        if not output_context.has_function:
            return await handler(output)
        with self._run.calling(""):
            return await handler(output)

    async def before_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any
    ) -> Any:
        run, call = self._run, output_context.tool_call
        if not output_context.has_function:
            return output
        for name, args in calls_of(run.rules, ctx, output_context, output, self._written):
            if ctx.partial_output:
                if run.rules.of(name):  # a stream drops the partial output, and goes on
                    raise ModelRetry("The output is not complete.")
                continue
            key, call_id = uuid.uuid4().hex, call.tool_call_id if call else ""
            run.attempt(key, name, False)
            decision = await off_loop(partial(run.authorize, name, args, call_id, key, "", False))
            if decision.action != "pass":
                if not call:
                    await off_loop(
                        partial(run.screen.vouch, Piece("outside", read(decision.replacement)))
                    )
                raise ModelRetry(decision.replacement)
        return output

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        run, key = self._run, _visit_key(ctx.messages, call)
        status = note = ""
        if run.journey.leads:
            await off_loop(lambda: run.enter(call.tool_name, key, parallel=True))
        try:
            with run.calling(key):
                result = await handler(args)
            return await off_loop(lambda: self._screened(call, tool_def, args, result, key))
        except (ApprovalRequired, CallDeferred) as wait:
            status = "WAITING"
            if isinstance(wait, ApprovalRequired):
                await off_loop(partial(run.pause, key, call.tool_name))
            raise
        except SkipToolExecution as skip:
            status = "DENIED" if isinstance(skip.result, ToolDenied) else ""
            raise
        except BaseException as error:
            status, note = "FAILED", type(error).__name__
            if isinstance(error, Exception):  # and not a sibling that is cancelled for it
                self._failed_visit = key
                await off_loop(partial(self._screen_error, error, tool_def, args, key))
            raise
        finally:
            if run.journey.leads:
                await asyncio.shield(off_loop(lambda: run.exit(key, status, note)))

    def _screen_error(
        self, error: Exception, tool_def: ToolDefinition, args: dict[str, Any], key: str
    ) -> None:
        """What a tool's error tells the model is shown in stream events before the last check."""
        for field in ("tool_retry", "tool_failed"):
            if hasattr(part := getattr(error, field, None), "part_kind"):
                piece = replace(piece_of(part), args=args, description=tool_def.description or "")
                if change := self._run.screen.result(piece, key):
                    setattr(error, field, substitute(part, change))

    def _screened(
        self,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        result: Any,
        key: str,
    ) -> Any:
        run, name = self._run, call.tool_name
        if isinstance(result, ToolDenied):
            return result  # the last check reads its message
        if isinstance(result, Iterator):
            result = list(result)  # reading it would leave nothing for the model
        piece = Piece(
            "tool", read(result), name, call.tool_call_id, args, tool_def.description or ""
        )
        forms = []
        if isinstance(result, ToolReturn) and result.content:  # which the model gets as two parts
            forms = [
                replace(piece, reading=read(result.return_value)),
                Piece("outside", read(result.content)),
            ]
        if getattr(tool_def, "tool_kind", None) == "capability-load":
            run.screen.vouch(piece, *forms)  # the application's own instructions
        elif change := run.screen.result(piece, key, *forms):
            value = replaced(piece.reading, change)
            is_whole = isinstance(result, ToolReturn)
            return replace(result, return_value=value, content=None) if is_whole else value
        return result


def _visit_key(messages: list[ModelMessage], call: ToolCallPart | ToolReturnPart) -> str:
    """The same when a deferred call resumes. Some providers reuse a call's id."""
    asked = next((m for m in reversed(messages) if isinstance(m, ModelResponse)), None)
    return f"{call.tool_call_id}@{asked.timestamp.timestamp() if asked else 0:.6f}"
