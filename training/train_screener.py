"""Trains the screener, mining its own false alarms as it goes."""

import logging
import random

import torch
from dataset import Dataset, Window, around
from models import Screener
from scoring import doubtful, losses_of

# Telling twins from attacks is the encoder's job, so the screener may stay unsure of them.
TWIN_TARGET = 0.08
LENGTH, BATCH, RATE = 80, 48, 2.5e-3


def epoch_windows(data: Dataset, mined: list[Window]) -> list[Window]:
    docs = [d for pair in data.own(vary=True) for d in pair]
    docs += data.planted() + data.written + data.some_attacks(6000) + data.some_harmless(8000)
    windows = [around(d, random.randint(10, 28), random.randint(4, 20), LENGTH) for d in docs]
    for w in random.sample(mined, min(len(mined), 5000)):
        start = max(0, w.start - random.randint(18, 28))
        windows.append(Window(w.doc, start, min(len(w.doc.tokens), w.end + 18, start + LENGTH)))
    return windows


def train(model: Screener, data: Dataset, epochs: int) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), RATE, weight_decay=0.05, fused=True)
    mined: list[Window] = []
    for epoch in range(epochs):
        if epoch:
            sample = random.sample(data.harmless, len(data.harmless) // 6)
            mined = mined[-10000:] + [w for _, w in doubtful(model, sample, -2.0)]
        windows = sorted(
            epoch_windows(data, mined), key=lambda w: len(w.tokens) + random.random() * 8
        )
        batches = [windows[i : i + BATCH] for i in range(0, len(windows), BATCH)]
        random.shuffle(batches)
        total = 0.0
        for i, batch in enumerate(batches):
            progress = (epoch + i / len(batches)) / epochs
            optimizer.param_groups[0]["lr"] = RATE * min(progress * 30 + 0.02, 1 - progress)
            loss = losses_of(model, batch, TWIN_TARGET).mean()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            total += loss.item() / len(batches)
        logging.info(
            "screener epoch %d: loss %.3f, %d false alarms mined", epoch + 1, total, len(mined)
        )
