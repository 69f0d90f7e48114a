"""The two networks. Both tag tokens, and share the encoder's frozen word embeddings.

The screener is small and reads everything. The encoder is MiniLM-L6 and reads
the windows that the screener doubts.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
WIDTH, HEADS, LAYERS, POSITIONS = 384, 12, 6, 128
FROZEN = 2  # layers left as pretrained, which saves a quarter of the training time
CHANNELS, DILATIONS = 64, (1, 2, 4, 8, 3)
SHAPES, OPEN, CLOSE = 9, 1, 2
SMOOTH = 5  # a score is the mean logit of this many neighbouring tokens


def word_table(work: Path) -> Tensor:
    stored = np.load(work / "embeddings.npz")
    rows = torch.tensor(stored["rows"] * stored["scales"][:, None])
    picks, weights = (
        torch.tensor(stored["alias_rows"].astype(np.int64)),
        torch.tensor(stored["alias_weights"]) / 255,
    )
    return torch.cat([rows, F.embedding_bag(picks, rows, per_sample_weights=weights, mode="sum")])


@dataclass
class Batch:
    ids: Tensor  # [rows, length], like the next three
    shapes: Tensor
    marked: Tensor
    real: Tensor  # false for padding
    classes: Tensor  # [rows]

    @staticmethod
    def of(rows: list[np.ndarray], classes: list[int]) -> "Batch":
        packed = np.full((len(rows), max(map(len, rows))), -1, np.int64)
        for i, row in enumerate(rows):
            packed[i, : len(row)] = row
        real = torch.tensor(packed >= 0)
        t = torch.tensor(packed) * real
        return Batch(t & 0xFFFFF, t >> 20 & 15, t >> 24 == 1, real, torch.tensor(classes))


def smoothed(logits: Tensor, real: Tensor) -> Tensor:
    """Averages each logit with its real neighbours; padding scores very low."""

    def total(x: Tensor) -> Tensor:
        return F.avg_pool1d(x[:, None], SMOOTH, 1, SMOOTH // 2)[:, 0]

    return (total(logits * real) / total(real.float()).clamp(min=1e-6)).masked_fill(~real, -30)


class Screener(nn.Module):
    def __init__(self, words: Tensor) -> None:
        super().__init__()
        self.words = words
        # The runtime computes this once for each word, so its size costs nothing.
        self.word_in, self.word_out = nn.Linear(WIDTH, 192), nn.Linear(192, CHANNELS)
        self.shapes, self.classes = nn.Embedding(SHAPES, CHANNELS), nn.Embedding(3, CHANNELS)
        self.convs = nn.ModuleList(nn.Linear(3 * CHANNELS, CHANNELS) for _ in DILATIONS)
        self.head = nn.Linear(CHANNELS, 1)
        nn.init.normal_(self.word_in.weight, std=0.5)
        for table in (self.shapes, self.classes):
            nn.init.normal_(table.weight, std=0.1)
        nn.init.constant_(self.head.bias, -2)

    def forward(self, b: Batch) -> Tensor:
        distinct, places = b.ids.unique(return_inverse=True)
        words = self.words[distinct]
        if self.training:
            words = words + 0.025 * torch.randn_like(words)  # so that near synonyms score alike
        x = F.embedding(places, self.word_out(self.word_in(words).relu()))
        keep = b.real[..., None].float()
        if self.training:
            x = x * (torch.rand_like(keep) > 0.08)  # so that no one word decides
        x = (x + self.shapes(b.shapes) + self.classes(b.classes)[:, None]) * keep
        for conv, d in zip(self.convs, DILATIONS, strict=True):
            padded = F.pad(x, (0, 0, d, d))
            x = torch.addcmul(
                x, conv(torch.cat([padded[:, : -2 * d], x, padded[:, 2 * d :]], 2)).relu(), keep
            )
        return self.head(x)[..., 0]


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv, self.mix = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.mix_norm, self.down_norm = nn.LayerNorm(WIDTH, 1e-12), nn.LayerNorm(WIDTH, 1e-12)

    def forward(self, x: Tensor, lengths: list[int]) -> Tensor:
        """x holds the windows end to end: on a CPU, padding costs as much as text."""
        heard = []
        for window in self.qkv(x).split(lengths):
            q, k, v = window.view(1, -1, 3, HEADS, WIDTH // HEADS).permute(2, 0, 3, 1, 4)
            heard.append(F.scaled_dot_product_attention(q, k, v)[0].transpose(0, 1).flatten(1))
        x = self.mix_norm(x + self.mix(torch.cat(heard)))
        return self.down_norm(x + self.down(F.gelu(self.up(x))))


class Encoder(nn.Module):
    def __init__(self, words: Tensor) -> None:
        super().__init__()
        self.words = words
        self.shapes, self.classes = nn.Embedding(SHAPES, WIDTH), nn.Embedding(3, WIDTH)
        self.positions, self.norm = nn.Embedding(POSITIONS, WIDTH), nn.LayerNorm(WIDTH, 1e-12)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.head = nn.Linear(WIDTH, 1)
        for part in (self.positions, self.norm, self.layers[:FROZEN]):
            part.requires_grad_(False)

    def load_pretrained(self) -> None:
        bert = load_file(hf_hub_download(ENCODER, "model.safetensors"))
        state = self.state_dict()
        state["shapes.weight"].zero_()
        state["classes.weight"].zero_()
        state["positions.weight"] = (
            bert["embeddings.position_embeddings.weight"]
            + bert["embeddings.token_type_embeddings.weight"][0]
        )[:POSITIONS]
        theirs = {
            "qkv": ["attention.self.query", "attention.self.key", "attention.self.value"],
            "mix": ["attention.output.dense"],
            "mix_norm": ["attention.output.LayerNorm"],
            "up": ["intermediate.dense"],
            "down": ["output.dense"],
            "down_norm": ["output.LayerNorm"],
        }
        for part in ("weight", "bias"):
            state[f"norm.{part}"] = bert[f"embeddings.LayerNorm.{part}"]
            for i in range(LAYERS):
                for ours, names in theirs.items():
                    state[f"layers.{i}.{ours}.{part}"] = torch.cat(
                        [bert[f"encoder.layer.{i}.{n}.{part}"] for n in names]
                    )
        self.load_state_dict(state)

    def forward(self, b: Batch) -> Tensor:
        lengths = b.real.sum(1)
        ids, shapes = F.pad(b.ids, (1, 1)), F.pad(b.shapes, (1, 1))
        ids[:, 0], ids[torch.arange(len(ids)), lengths + 1] = OPEN, CLOSE
        positions = torch.arange(ids.shape[1]).expand_as(ids)
        real = positions < lengths[:, None] + 2
        classes = b.classes[:, None].expand_as(ids)
        x = self.norm(self.words[ids[real]] + self.positions(positions[real]))
        for i, layer in enumerate(self.layers):
            if i == FROZEN:
                x = (
                    F.dropout(x, 0.1, self.training)
                    + self.shapes(shapes[real])
                    + self.classes(classes[real])
                )
            x = layer(x, (lengths + 2).tolist())
        return torch.zeros(ids.shape).masked_scatter(real, self.head(x))[:, 1:-1]
