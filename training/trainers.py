"""One round of training for each network. Each keeps a running average, which is what ships."""

import random
from typing import Any

import torch
from dataset import Window
from documents import Document
from models import Encoder, Screener
from scoring import batch_of, batches, losses_of
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

Named = tuple[str, Window]
Result = tuple[str, Document, float]

SCREENER_RATE, ENCODER_RATE = 1.6e-3, 1.2e-4
# Telling twins from attacks is the job of later stages, so the first may stay unsure of them.
TWIN_TARGET = 0.08


class Trainer:
    model: Any
    optimizer: torch.optim.Optimizer
    average: AveragedModel

    def plan(self, windows: list[Window]) -> list[list[list[Window]]]:
        """Returns steps, each of one or more batches."""
        raise NotImplementedError

    def losses(self, batch: list[Window]) -> tuple[Tensor, Tensor]:
        """Returns each window's loss, and the part of it that its highest point makes."""
        raise NotImplementedError

    def update(self) -> None:
        self.optimizer.step()

    def run(self, named: list[Named], rates: tuple[float, float]) -> list[Result]:
        """Trains on each window once, taking the rate from one share of the highest to another."""
        names, results = {id(w): name for name, w in named}, []
        steps = self.plan([w for _, w in named])
        for i, step in enumerate(steps):
            for group in self.optimizer.param_groups:
                group["lr"] = group["highest"] * (rates[0] + (rates[1] - rates[0]) * i / len(steps))
            for batch in step:
                losses, peaks = self.losses(batch)
                (losses.sum() / sum(map(len, step))).backward()
                results += [
                    (names[id(w)], w.doc, v) for w, v in zip(batch, peaks.tolist(), strict=True)
                ]
            nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
            self.update()
            self.model.zero_grad()
            if i % 5 == 0:
                self.average.update_parameters(self.model)
        return results

    def state(self) -> dict[str, Any]:
        return {
            name: getattr(self, name).state_dict() for name in ("model", "optimizer", "average")
        }

    def restore(self, state: dict[str, Any]) -> None:
        for name, part in state.items():
            getattr(self, name).load_state_dict(part)


class ScreenerTrainer(Trainer):
    def __init__(self, model: Screener) -> None:
        self.model = model
        self.matrices = [
            p for name, p in model.named_parameters() if "conv" in name and p.dim() == 2
        ]
        self.momenta = [torch.zeros_like(p) for p in self.matrices]
        rest = [p for p in model.parameters() if all(p is not m for m in self.matrices)]
        self.optimizer = torch.optim.AdamW(
            [{"params": rest, "highest": SCREENER_RATE}], betas=(0.9, 0.99), weight_decay=0.05
        )
        self.average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.97))

    def plan(self, windows: list[Window]) -> list[list[list[Window]]]:
        # A batch holds one length, and so often one sort of text: a step mixes three.
        all = list(batches(windows, 1800))
        random.shuffle(all)
        return [all[i : i + 3] for i in range(0, len(all), 3)]

    def losses(self, batch: list[Window]) -> tuple[Tensor, Tensor]:
        b = batch_of(batch, self.model.words.device)
        first, second = self.model(b)
        first_tokens, first_peak = losses_of(first, b, batch, TWIN_TARGET)
        tokens, peak = losses_of(second, b, batch)
        # What the first half misses, nothing else reads.
        stakes = first.new_tensor([1.0 if w.doc.block else 0.4 for w in batch])
        return tokens + peak + 0.2 * first_tokens + stakes * first_peak, peak

    @torch.no_grad()
    def update(self) -> None:
        """Moves the convolutions by their orthogonalised momentum (Muon), the rest by AdamW."""
        self.optimizer.step()
        rate = self.optimizer.param_groups[0]["lr"]
        for p, momentum in zip(self.matrices, self.momenta, strict=True):
            assert p.grad is not None
            x = p.grad.lerp(momentum.lerp_(p.grad, 0.05), 0.95)
            x /= x.norm() + 1e-9
            for _ in range(5):
                a = x @ x.T
                x = torch.addmm(x, torch.addmm(a, a, a, beta=-4.775, alpha=2.0315), x, beta=3.4445)
            p.mul_(1 - 0.05 * rate).sub_(x, alpha=rate * 0.2 * p.shape[1] ** 0.5)


class EncoderTrainer(Trainer):
    def __init__(self, model: Encoder) -> None:
        self.model = model
        # Lower layers move less, and the small tables more.
        tuned = model.layers[model.base.frozen :]
        scales = [(layer, 0.9 ** (len(tuned) - i)) for i, layer in enumerate(tuned, 1)]
        scales += [(model.shapes, 15.0), (model.kinds, 30.0), (model.head, 8.0)]
        groups = [{"params": m.parameters(), "highest": ENCODER_RATE * s} for m, s in scales]
        self.optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0.01, fused=True)
        self.average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.96))

    def plan(self, windows: list[Window]) -> list[list[list[Window]]]:
        return [[windows[i : i + 24]] for i in range(0, len(windows), 24)]

    def losses(self, batch: list[Window]) -> tuple[Tensor, Tensor]:
        b = batch_of(batch, self.model.words.device)
        tokens, peak = losses_of(self.model(b), b, batch)
        return tokens + peak, peak
