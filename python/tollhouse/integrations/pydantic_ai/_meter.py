"""A Pydantic AI run's model calls, as visits, reservations and charges."""

import uuid
from collections.abc import Sequence

from pydantic_ai.messages import ModelMessage, ModelResponse, NativeToolCallPart
from pydantic_ai.models import ModelRequestContext

from ..._record.bills import Bill, with_facts
from .._pieces import Size, jsonable
from .._run import Run


class Meter:
    def __init__(self, run: Run) -> None:
        self._run = run
        #: The key of the model visit that is open, if one is.
        self.key = ""
        self._reservation = ""
        #: That of the last call. In early 2.x releases it has ended by the time of its charge.
        self._visit = ""
        #: The provider and model of a call that has not been charged yet.
        self._calling: tuple[str, str] | None = None
        self._asked: object = None
        self._falls_back = False

    def begin(self) -> str:
        self.key = self.key or uuid.uuid4().hex
        self._run.enter("model", self.key)
        return self.key

    def done(self, status: str = "") -> None:
        self._run.exit(self.key, status)
        self.key = ""

    def reserve(self, request: ModelRequestContext, size: Size) -> None:
        """Called before each attempt. An earlier one that was never charged has failed."""
        self.refused()
        model = getattr(request.model, "models", [request.model])[0]  # a fallback's first choice
        if self._run.journey.budgeted():
            parts = request.model_request_parameters.instruction_parts or ()
            size = size.plus({"text": part.content} for part in parts)
            settings = {**(model.settings or {}), **(request.model_settings or {})}
            self._reservation = self._run.journey.reserve(
                model.system, model.model_name, size, settings
            )
        self._calling, self._visit = (model.system, model.model_name), self.key
        last = request.messages[-1].parts if request.messages else ()
        self._asked = len(request.messages), _words(last)
        self._falls_back = model is not request.model

    def refused(self) -> None:
        """The provider answered with an error, which costs nothing."""
        self._run.journey.settle(self.key, None, self._reservation)
        self._reservation, self._calling = "", None

    def charge(self, response: ModelResponse | None) -> None:
        provider, model = self._calling or ("", "")
        bill = Bill(provider, model)
        if response:
            # A FallbackModel's rejected replies reach no hook, and are billed all the same.
            for tried in getattr(response, "failed_attempts", None) or ():
                if tried.usage and self._falls_back:
                    lost = Bill(tried.provider_name or "", tried.model_name, jsonable(tried.usage))
                    self._run.journey.settle(self._visit, lost, "")
            bill = bill_of(response, provider, model, self._asked)
        self._run.journey.settle(self._visit, bill, self._reservation)
        self._reservation, self._calling = "", None

    def also(self, bill: Bill) -> None:
        """Charge another call that was made for the same request."""
        self._run.journey.settle(self._visit, bill, "")

    def end(self, messages: Sequence[ModelMessage]) -> None:
        """Charge a call that was cut short, with what usage it had reported."""
        if self._calling:
            last = messages[-1] if messages else None
            self.charge(last if isinstance(last, ModelResponse) else None)

    def failed(self, messages: Sequence[ModelMessage], error: str, key: str) -> None:
        self.end(messages)
        self._run.exit(self.key, "FAILED", error)
        self._run.journey.close("FAILED", error, self.key or key)


def bill_of(response: ModelResponse, provider: str, model: str, asked: object = None) -> Bill:
    hosted = [
        part.tool_name
        for part in response.parts
        if isinstance(part, NativeToolCallPart) and part.provider_name in ("openai", "azure")
        if part.tool_name != "web_search"  # of which the usage counts those that are billed
    ]
    usage = with_facts(jsonable(response.usage), jsonable(response.provider_details or {}), hosted)
    return Bill(
        response.provider_name or provider,
        response.model_name or model,
        usage if response.usage.has_values() else None,
        response.provider_response_id or "",
        (asked, _words(response.parts)),
    )


def _words(parts: Sequence[object]) -> list[object]:
    return [getattr(part, "content", None) or getattr(part, "args", None) for part in parts]
