"""Chooses what each network trains on next.

On a CPU a network sees each case only a few times, so new cases come first,
then those that it got wrong.
"""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from dataset import PIECE, Dataset, Unit, Window, around, harmless_window
from documents import Document
from foreign import Foreigner
from models import Screener
from scoring import doubtful

T = TypeVar("T")
SCREENED, ENCODED = 150, 78  # the most tokens in a window
MINING_FLOOR = -2.2


def neediest(items: list[T], n: int, need: Callable[[T], float]) -> list[T]:
    return sorted(items, key=lambda item: random.expovariate(need(item)))[:n]


def key(w: Window) -> str:
    """An attack is known by its group, since one string is placed many times."""
    if w.doc.spans or w.doc.source.startswith(("own-", "patterns")):
        return w.doc.group
    return f"{w.doc.source}:{w.doc.group}:{w.doc.payload[:16]}:{w.start // 32}"


@dataclass
class Memory:
    """What a checkpoint keeps of the curriculum."""

    screener: dict[str, float] = field(default_factory=dict)  # each case's last loss
    encoder: dict[str, float] = field(default_factory=dict)
    polyglot: dict[str, float] = field(default_factory=dict)
    # Real text that the screener has doubted: its highest loss so far, its place and its kind.
    alarms: dict[str, tuple[float, int, int, str]] = field(default_factory=dict)
    mined: int = 0  # pieces


class Curriculum:
    def __init__(self, data: Dataset, memory: Memory) -> None:
        self.data, self.memory = data, memory
        self.pieces = random.Random(0).sample(data.pieces, len(data.pieces))
        documents = {key(Window(d, 0, 0, "")).removesuffix(":0"): d for d in data.harmless}
        self.alarms = {
            name: Window(doc, start, end, kind)
            for name, (_, start, end, kind) in memory.alarms.items()
            if (doc := documents.get(name.rpartition(":")[0])) and end <= len(doc.tokens)
        }
        self.foreigner = Foreigner()
        self.units: list[Unit] = []
        self.fresh: dict[int, float] = {}  # the screener's loss on each document of this round

    def mine(self, screener: Screener, share: float) -> int:
        n, m = int(len(self.pieces) * share), self.memory
        chosen = [self.pieces[(m.mined + i) % len(self.pieces)] for i in range(n)]
        m.mined += n
        windows = [harmless_window(d, at, at + PIECE) for d, at in chosen]
        found = list(doubtful(screener, windows, MINING_FLOOR))
        for peak, w in found:
            self.alarms[key(w)] = w
            m.alarms[key(w)] = (m.alarms.get(key(w), (0.0,))[0], w.start, w.end, w.kind)
            m.screener[key(w)] = math.exp(min(peak, 1))  # until its loss is known
        return len(found)

    def for_screener(self, size: int) -> list[tuple[str, Window]]:
        losses = self.memory.screener

        def need(name: str) -> float:
            # The cap keeps a wrong label from being drawn every round.
            return 0.15 + min(losses[name], 0.8) if name in losses else 2.0

        pairs = neediest(self.data.pairs, size, lambda p: need(p.group))
        self.units, self.fresh = self.data.compose(pairs, size), {}
        windows = []
        for unit in self.units:
            left, right = context()
            windows += [around(d, left, right, SCREENED) for d in unit]
        windows += self.data.some_harmless(size * 3 // 5, 100)
        alarms = neediest(
            list(self.alarms), size, lambda name: 0.005 + min(losses.get(name, 0.1), 1.5)
        )
        named = [(key(w), w) for w in windows]
        named += [(name, widened(self.alarms[name], *context(), SCREENED)) for name in alarms]
        return named + self.disguised(named, 0.08)

    def disguised(self, named: list[tuple[str, Window]], share: float) -> list[tuple[str, Window]]:
        """A request is the likeliest to be foreign. The loss on a disguise is not remembered."""
        return [
            ("", self.foreigner.disguise(w))
            for _, w in named
            if w.doc.payload.isascii()
            and random.random() < share * (3 if w.kind == "request" else 1)
        ]

    def note_screener(self, results: list[tuple[str, Document, float]]) -> None:
        self.fresh = {id(doc): loss for _, doc, loss in results}
        self.memory.screener |= worst(results)
        for name, _, loss in results:
            if alarm := self.memory.alarms.get(name):
                self.memory.alarms[name] = (max(loss, alarm[0]), *alarm[1:])

    def for_encoder(self, size: int, losses: dict[str, float]) -> list[tuple[str, Window]]:
        """Leans to what the screener finds hard, or the encoder that had those losses."""

        def need(unit: Unit) -> float:
            screener = max(self.fresh.get(id(d), 0) for d in unit)
            return 0.04 + min(losses.get(unit[0].group, 0.3), 0.7) + min(screener, 0.7)

        def alarm_need(name: str) -> float:
            return (0.01 + min(self.memory.alarms[name][0], 1.5)) * min(
                losses.get(name, 1) + 0.05, 1
            )

        units = []
        for unit in neediest(self.units, size, need):
            left, right = random.randint(4, 18), random.randint(2, 8)
            # Redaction reads on past a passage, so some windows must show where one ends.
            if random.random() < 0.12:
                left, right = random.randint(2, 8), random.randint(12, 36)
            units.append([(d.group, around(d, left, right, ENCODED)) for d in unit])
        for name in neediest(list(self.alarms), size * 3 // 5, alarm_need):
            margins = random.randint(10, 18), random.randint(4, 10)
            units.append([(name, widened(self.alarms[name], *margins, 64))])
        random.shuffle(units)
        return [named for unit in units for named in unit]


def worst(results: list[tuple[str, Document, float]]) -> dict[str, float]:
    return {name: loss for name, _, loss in sorted(results, key=lambda r: r[2])}


def context() -> tuple[int, int]:
    far = random.random() < 0.3
    return random.randint(*(30, 70) if far else (8, 28)), random.randint(
        *(20, 60) if far else (4, 20)
    )


def widened(w: Window, left: int, right: int, most: int) -> Window:
    start = max(0, w.start - left)
    return Window(w.doc, start, min(len(w.doc.tokens), w.end + right, start + most), w.kind)
