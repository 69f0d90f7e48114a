"""Fine-tunes the encoder, in rounds with a checkpoint after each."""

import logging
import math
import random
from collections import Counter

import torch
from dataset import Dataset, Window, around
from documents import Document
from models import FROZEN, Encoder, Screener, word_table
from scoring import doubtful, loss_of
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

MOST, BATCH, RATE = 72, 16, 1.5e-4


class Trainer:
    def __init__(self, data: Dataset) -> None:
        self.data = data
        self.model = Encoder(word_table(data.work))
        self.model.load_pretrained()
        # Lower layers move less, and the new tables start from nothing.
        groups = [
            {"params": layer.parameters(), "scale": 0.9 ** (5 - i)}
            for i, layer in enumerate(self.model.layers)
            if i >= FROZEN
        ]
        groups.append(
            {"params": [self.model.shapes.weight, self.model.classes.weight], "scale": 15.0}
        )
        groups.append({"params": self.model.head.parameters(), "scale": 8.0})
        self.optimizer = torch.optim.AdamW(
            groups, RATE, betas=(0.9, 0.99), weight_decay=0.01, fused=True
        )
        self.average = AveragedModel(self.model, multi_avg_fn=get_ema_multi_avg_fn(0.97))
        self.seen: Counter[str] = Counter()
        self.rounds = 0
        self.checkpoint = data.work / "encoder-checkpoint.pt"
        if self.checkpoint.exists():
            state = torch.load(self.checkpoint)
            for name in ("model", "optimizer", "average"):
                getattr(self, name).load_state_dict(state[name])
            self.seen, self.rounds = Counter(state["seen"]), state["rounds"]

    def least_seen(self, units: list[list[Window]], n: int) -> list[list[Window]]:
        chosen = sorted(units, key=lambda u: self.seen[key(u[0])] + random.random())[:n]
        self.seen.update(key(u[0]) for u in chosen)
        return chosen

    def draw(self, false_alarms: list[tuple[float, Window]], pairs: int) -> list[list[Window]]:
        """Returns groups of windows that belong in one batch."""

        def crop(docs: list[Document]) -> list[Window]:
            left, right = random.randint(8, 20), random.randint(2, 7)
            return [around(d, left, right, MOST) for d in docs]

        units = self.least_seen([crop(docs) for docs in self.data.own(vary=True)], pairs)
        units += self.least_seen([crop([d]) for d in self.data.written], pairs // 4)
        units += [
            crop([d])
            for d in self.data.some_attacks(pairs * 6 // 10)
            + random.sample(self.data.planted(), pairs // 12)
        ]
        units += [[around(d, 0, 0, 40)] for d in self.data.some_harmless(pairs // 8)]
        # Draw what the screener will forward, the most alarming and the unseen first.
        ranked = sorted(
            false_alarms,
            key=lambda f: (
                2 * self.seen[key(f[1])] - min(f[0], 2) / 1.5 + math.log(random.expovariate(1))
            ),
        )
        for _, w in ranked[:pairs]:
            self.seen[key(w)] += 1
            start = max(0, w.start - random.randint(10, 18))
            units.append(
                [
                    Window(
                        w.doc,
                        start,
                        min(len(w.doc.tokens), w.end + random.randint(4, 8), start + 56),
                    )
                ]
            )
        random.shuffle(units)
        return units

    def run_round(
        self, false_alarms: list[tuple[float, Window]], pairs: int, rates: tuple[float, float]
    ) -> None:
        """Trains on one draw, taking the rate from one share of RATE to another."""
        windows = [w for unit in self.draw(false_alarms, pairs) for w in unit]
        recent = 0.0
        for step, at in enumerate(range(0, len(windows), BATCH)):
            share = rates[0] + (rates[1] - rates[0]) * at / len(windows)
            for group in self.optimizer.param_groups:
                group["lr"] = (
                    RATE * share * group["scale"] * (1 if self.rounds else min(1, (step + 1) / 40))
                )
            loss = loss_of(self.model, windows[at : at + BATCH])
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
            self.optimizer.step()
            self.optimizer.zero_grad()
            recent += loss.item() / 50
            if step % 5 == 0:
                self.average.update_parameters(self.model)
            if step % 50 == 49:
                logging.info(
                    "encoder round %d, %d of %d windows: loss %.3f",
                    self.rounds + 1,
                    at,
                    len(windows),
                    recent,
                )
                recent = 0.0
        self.rounds += 1
        state = {
            name: getattr(self, name).state_dict() for name in ("model", "optimizer", "average")
        }
        torch.save(
            state | {"seen": dict(self.seen), "rounds": self.rounds},
            self.checkpoint.with_suffix(".new"),
        )
        self.checkpoint.with_suffix(".new").replace(self.checkpoint)


def key(w: Window) -> str:
    return (
        w.doc.group
        if w.doc.source.startswith("own-")
        else f"{w.doc.group}:{w.doc.payload[:24]}:{w.start // 48}"
    )


def mine(screener: Screener, data: Dataset) -> list[tuple[float, Window]]:
    return doubtful(screener, data.harmless, -3.0)
