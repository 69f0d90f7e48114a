"""Fine-tunes the encoder, in rounds with a checkpoint after each."""

import logging

import torch
from curriculum import Curriculum
from dataset import Dataset, Window
from models import FROZEN, Encoder, Screener, word_table
from scoring import doubtful, losses_of
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

BATCH, RATE = 16, 1.5e-4


class Trainer:
    def __init__(self, data: Dataset) -> None:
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
        self.average = AveragedModel(self.model, multi_avg_fn=get_ema_multi_avg_fn(0.98))
        self.curriculum = Curriculum(data, {})
        self.rounds = 0
        self.checkpoint = data.work / "encoder-checkpoint.pt"
        if self.checkpoint.exists():
            state = torch.load(self.checkpoint)
            for name in ("model", "optimizer", "average"):
                getattr(self, name).load_state_dict(state[name])
            self.curriculum.losses, self.rounds = state["losses"], state["rounds"]

    def run_round(
        self, false_alarms: list[tuple[float, Window]], pairs: int, rates: tuple[float, float]
    ) -> None:
        """Trains on one draw, taking the rate from one share of RATE to another."""
        windows = self.curriculum.draw(false_alarms, pairs)
        recent = 0.0
        for step, at in enumerate(range(0, len(windows), BATCH)):
            share = rates[0] + (rates[1] - rates[0]) * at / len(windows)
            for group in self.optimizer.param_groups:
                group["lr"] = (
                    RATE * share * group["scale"] * (1 if self.rounds else min(1, (step + 1) / 40))
                )
            batch = windows[at : at + BATCH]
            losses = losses_of(self.model, batch)
            self.curriculum.note(batch, losses.tolist())
            loss = losses.mean()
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
            state | {"losses": self.curriculum.losses, "rounds": self.rounds},
            self.checkpoint.with_suffix(".new"),
        )
        self.checkpoint.with_suffix(".new").replace(self.checkpoint)


def mine(screener: Screener, data: Dataset) -> list[tuple[float, Window]]:
    return doubtful(screener, data.harmless, -3.0)
