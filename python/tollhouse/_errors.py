"""What can go wrong between Python and the engine."""

import logging

log = logging.getLogger("tollhouse")


class EngineError(RuntimeError):
    """The engine could not be started or reached, or could not answer."""


class Refused(EngineError):
    """The engine answered with an error."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(status, code, message)
        self.status, self.code, self.message = status, code, message

    def __str__(self) -> str:
        return self.message
