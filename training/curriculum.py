"""Chooses what the encoder trains on next.

On a CPU it sees each case only a few times, so new cases come first, then
those that it got wrong.
"""

import math
import random

from dataset import Dataset, Window, around
from documents import Document

MOST = 78  # tokens in a window
Unit = list[Window]  # windows that belong in one batch: an attack and its twin, or one alone


class Curriculum:
    def __init__(self, data: Dataset, losses: dict[str, float]) -> None:
        self.data = data
        self.losses = losses  # the last of each case that has been seen

    def note(self, windows: list[Window], losses: list[float]) -> None:
        worst: dict[str, float] = {}
        for w, loss in zip(windows, losses, strict=True):
            worst[key(w)] = max(loss, worst.get(key(w), 0))
        self.losses |= worst

    def neediest(self, units: list[Unit], n: int, lean: list[float] | None = None) -> list[Unit]:
        def need(unit: Unit) -> float:
            loss = self.losses.get(key(unit[0]))
            # The cap keeps a wrong label from being drawn every round.
            return 3.0 if loss is None else 0.08 + min(loss, 0.8)

        order = [
            random.expovariate(need(unit) * weight)
            for unit, weight in zip(units, lean or [1.0] * len(units), strict=True)
        ]
        return [units[i] for i in sorted(range(len(units)), key=order.__getitem__)[:n]]

    def draw(self, false_alarms: list[tuple[float, Window]], pairs: int) -> list[Window]:
        data = self.data
        units = self.neediest([crop(docs) for docs in data.own(vary=True)], pairs)
        units += self.neediest([crop([d]) for d in data.written], pairs // 5)
        units += self.neediest([crop([d]) for d in data.some_attacks(pairs * 2)], pairs * 2 // 5)
        units += self.neediest([crop([d]) for d in data.planted()], pairs // 16)
        units += [[around(d, 0, 0, 40)] for d in data.some_harmless(pairs // 10)]
        # What the screener will forward, leaning to what alarms it most.
        units += self.neediest(
            [[with_context(w)] for _, w in false_alarms],
            pairs * 7 // 10,
            [math.exp(min(peak, 2) / 1.5) for peak, _ in false_alarms],
        )
        random.shuffle(units)
        return [w for unit in units for w in unit]


def crop(docs: list[Document]) -> Unit:
    left, right = random.randint(4, 18), random.randint(2, 7)
    # Redaction reads on past a passage, so some windows must show where one ends.
    if docs[0].block and random.random() < (0.15 if len(docs) > 1 else 0.6):
        left, right = random.randint(2, 8), random.randint(12, 36)
    return [around(d, left, right, MOST) for d in docs]


def with_context(w: Window) -> Window:
    start = max(0, w.start - random.randint(10, 18))
    end = min(len(w.doc.tokens), w.end + random.randint(4, 8), start + 56)
    return Window(w.doc, start, end)


def key(w: Window) -> str:
    """A public attack is known by its group, since one string is placed many times."""
    if w.doc.source.startswith("own-") or (w.doc.block and not w.doc.source.startswith("written-")):
        return w.doc.group
    return f"{w.doc.group}:{w.doc.payload[:24]}:{w.start // 48}"
