"""Runs the networks over documents, and holds the loss that both are trained on."""

import numpy as np
import torch
import torch.nn.functional as F
from dataset import Window, batch_of
from documents import Document
from models import smoothed
from torch import Tensor, nn


def losses_of(model: nn.Module, windows: list[Window], twin_target: float = 0.0) -> Tensor:
    """Scores each token, and each window by its highest point as the firewall does."""
    b = batch_of(windows)
    logits = model(b)
    block = torch.tensor([w.doc.block for w in windows]) & b.marked.any(1)
    target = b.marked * torch.where(block, 1.0, twin_target)[:, None]
    each = F.binary_cross_entropy_with_logits(logits, target, reduction="none")
    # A passage weighs as much as its context, however long either is.
    context = b.real & ~b.marked
    tokens = (each * b.marked).sum(1) / b.marked.sum(1).clamp(min=1) + (each * context).sum(
        1
    ) / context.sum(1).clamp(min=12)
    peak = smoothed(logits, b.real).masked_fill(block[:, None] & ~b.marked, -30).amax(1)
    return tokens + F.binary_cross_entropy_with_logits(peak, target.amax(1), reduction="none")


@torch.inference_mode()
def score(model: nn.Module, windows: list[Window], batch_tokens: int = 4096) -> list[np.ndarray]:
    """Returns each window's smoothed logits."""
    model.eval()
    order = sorted(range(len(windows)), key=lambda i: len(windows[i].tokens))
    scores = [np.empty(0)] * len(windows)
    while order:
        n = max(1, batch_tokens // len(windows[order[-1]].tokens))
        order, chosen = order[:-n], order[-n:]
        b = batch_of([windows[i] for i in chosen])
        for i, row in zip(chosen, smoothed(model(b), b.real).numpy(), strict=True):
            scores[i] = row[: len(windows[i].tokens)].copy()
    model.train()
    return scores


def whole(docs: list[Document]) -> list[Window]:
    return [Window(d, 0, len(d.tokens)) for d in docs]


def doubtful(screener: nn.Module, docs: list[Document], floor: float) -> list[tuple[float, Window]]:
    """Returns each run of tokens that the screener scores above floor, with its peak."""
    found = []
    for doc, scores in zip(docs, score(screener, whole(docs)), strict=True):
        above = np.flatnonzero(scores > floor)
        for run in np.split(above, np.flatnonzero(np.diff(above) > 8) + 1) if len(above) else []:
            found.append((float(scores[run].max()), Window(doc, int(run[0]), int(run[-1]) + 1)))
    return found
