"""Passes a reply through the engine's filter as it is written, ahead of whoever watches."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from .._errors import EngineError
from .._screen.crossing import UNSCREENED_REPLY
from ._pieces import Piece, Reading, as_text, jsonable

#: The roles of the pieces that are filtered.
WORDS = ("assistant", "reasoning")


@dataclass
class _Part:
    written: str = ""
    shown: str = ""
    state: object = None
    #: Whether the engine stopped answering in the middle of it.
    unchecked: bool = False


class ReplyFilter:
    """One model call's texts. It blocks. Leaks are recorded once the reply is whole."""

    def __init__(self, ask: Callable[[dict[str, Any]], Any], fail_open: bool) -> None:
        self._ask, self._fail_open = ask, fail_open
        self._open: dict[Any, _Part] = {}
        self._written_as: dict[str, str] = {}
        #: Whether a notice has taken the place of some text.
        self.withheld = False

    def open_parts(self) -> list[Any]:
        return list(self._open)

    def write(self, index: object, text: str, *, last: bool = False) -> str:
        """Add to one of the reply's parts, and return what may be shown now."""
        if not (text or (last and index in self._open)):
            return ""
        part = self._open.setdefault(index, _Part())
        part.written += text
        part.shown += (shown := self._filter(part, text, last))
        if last and not self._open.pop(index).unchecked:
            self._written_as.setdefault(_plain(part.shown), part.written)
        return shown

    def write_data(self, data: dict[str, Any]) -> dict[str, Any]:
        """Return what may be shown of a whole part that is structured."""
        written = as_text(jsonable(data))
        shown = self.write(object(), written, last=True)
        return data if shown == written else data_in(shown)

    def _filter(self, part: _Part, text: str, last: bool) -> str:
        if part.unchecked:
            return text if self._fail_open else ""
        try:
            carried = {} if part.state is None else {"state": part.state}
            answer = self._ask({"text": text, "last": last} | carried)
        except EngineError:
            part.unchecked = True
            if not self._fail_open:
                self.withheld = True
                return UNSCREENED_REPLY
            intact = part.written.startswith(part.shown)  # and so what was held back is known
            return part.written[len(part.shown) :] if intact else text
        part.state = answer["state"]
        return str(answer["text"])

    def as_written(self, piece: Piece) -> Piece:
        """A piece of the filtered reply as the model wrote it, for the record."""
        written = piece.role in WORDS and self._written_as.get(_plain(piece.reading.text))
        return replace(piece, reading=Reading([written])) if written else piece


def data_in(text: str) -> dict[str, Any]:
    """The object that a text spells. A notice spells none."""
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError, RecursionError):
        return {}


def _plain(text: str) -> str:
    """The same however a framework spells an object that it has parsed."""
    data = data_in(text) if text.lstrip().startswith("{") else None
    return json.dumps(data) if data else text
