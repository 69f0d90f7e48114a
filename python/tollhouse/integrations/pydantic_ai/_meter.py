"""A Pydantic AI run's model calls, as visits, reservations and charges."""

import uuid
from collections.abc import Sequence

from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import ModelRequestContext

from .._definitions import Definition
from .._pieces import Reading, jsonable
from .._run import Run
from ._history import History


class Meter:
    def __init__(self, run: Run) -> None:
        self._run = run
        #: The key of the model visit that is open, if one is.
        self.key = ""
        self._reservation = ""
        #: The provider and model of a call that has not been charged yet.
        self._calling: tuple[str, str] | None = None

    def begin(self) -> str:
        self.key = self.key or uuid.uuid4().hex
        self._run.enter("model", self.key)
        return self.key

    def done(self, status: str = "") -> None:
        self._run.exit(self.key, status)
        self.key = ""

    def reserve(
        self, request: ModelRequestContext, history: History, tools: Sequence[Definition]
    ) -> None:
        """Called before each attempt. An earlier one that was never charged has failed."""
        self.refused()
        model = getattr(request.model, "models", [request.model])[0]  # a fallback's first choice
        if self._run.journey.budgeted():
            parts = request.model_request_parameters.instruction_parts or ()
            readings = [
                *history.readings(request.messages),
                *(tool.piece.reading for tool in tools),
                Reading([part.content for part in parts]),
            ]
            settings = {**(model.settings or {}), **(request.model_settings or {})}
            self._reservation = self._run.journey.reserve(
                model.system, model.model_name, readings, settings.get("max_tokens")
            )
        self._calling = model.system, model.model_name

    def refused(self) -> None:
        """The provider answered with an error, which costs nothing."""
        self._run.journey.release(self._reservation)
        self._reservation, self._calling = "", None

    def charge(self, response: ModelResponse | None) -> None:
        provider, model = self._calling or ("", "")
        usage, response_id = None, ""
        if response:
            provider, model = response.provider_name or provider, response.model_name or model
            usage, response_id = jsonable(response.usage), response.provider_response_id or ""
        # A call of unknown cost keeps its reservation until that expires.
        settled = self._reservation if response and response.usage.has_values() else ""
        self._run.journey.charge(self.key, provider, model, usage, response_id, settled)
        self._reservation, self._calling = "", None

    def end(self, messages: Sequence[ModelMessage]) -> None:
        """Charge a call that was cut short, with what usage it had reported."""
        if self._calling:
            last = messages[-1] if messages else None
            self.charge(last if isinstance(last, ModelResponse) else None)

    def failed(self, messages: Sequence[ModelMessage], error: str) -> None:
        self.end(messages)
        self._run.exit(self.key, "FAILED", error)
        self._run.journey.close("FAILED", error)
