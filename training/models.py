"""The networks. All tag tokens, and none changes its pretrained word embeddings.

The screener's first half is small and reads everything; its second half sees
further, and reads around what the first doubts. Two encoders read the windows
that stay doubtful: an English one, and a polyglot with a lexicon of its own.
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

WIDTH, HEADS = 384, 12
CHANNELS, DILATIONS = 64, (1, 2, 4, 8, 3)
WIDE, WIDE_DILATIONS, BLOCK, BLOCK_DILATIONS = 128, (1, 3), 8, (1, 2, 4)
SHAPES, KINDS, OPEN, CLOSE = 9, 5, 1, 2
SMOOTH = 5  # a score is the mean logit of this many neighbouring tokens


@dataclass(frozen=True)
class Base:
    """A pretrained model, and how much of it an encoder takes."""

    name: str
    layers: int
    frozen: int  # layers left as pretrained, which saves training time
    positions: int
    first_position: int = 0

    def tensors(self) -> dict[str, Tensor]:
        stored = load_file(hf_hub_download(self.name, "model.safetensors"))
        return {name.removeprefix("roberta."): t for name, t in stored.items()}


ENGLISH = Base("sentence-transformers/all-MiniLM-L6-v2", 6, 2, 80)
POLYGLOT = Base("cross-encoder/mmarco-mMiniLMv2-L12-H384-v1", 9, 4, 128, 2)


@dataclass
class Batch:
    ids: Tensor  # [rows, length], like the next three
    shapes: Tensor
    marked: Tensor
    real: Tensor  # false for padding
    kinds: Tensor  # [rows]

    @staticmethod
    def of(rows: list[np.ndarray], kinds: list[int], device: torch.device) -> "Batch":
        packed = np.full((len(rows), max(map(len, rows))), -1, np.int64)
        for i, row in enumerate(rows):
            packed[i, : len(row)] = row
        real = torch.tensor(packed >= 0, device=device)
        t = torch.tensor(packed, device=device) * real
        marked = t >> 24 == 1
        return Batch(t & 0xFFFFF, t >> 20 & 15, marked, real, torch.tensor(kinds, device=device))


def smoothed(logits: Tensor, real: Tensor) -> Tensor:
    """Averages each logit with its real neighbours; padding scores very low."""

    def total(x: Tensor) -> Tensor:
        return F.avg_pool1d(x[:, None], SMOOTH, 1, SMOOTH // 2)[:, 0]

    return (total(logits * real) / total(real.float()).clamp(min=1e-6)).masked_fill(~real, -30)


def convolve(x: Tensor, conv: nn.Module, step: int, keep: Tensor) -> Tensor:
    """Adds to each row what conv makes of it and of the rows a step to either side."""
    padded = F.pad(x, (0, 0, step, step))
    taps = torch.cat([padded[:, : -2 * step], x, padded[:, 2 * step :]], 2)
    return torch.addcmul(x, conv(taps).relu_(), keep)


class Screener(nn.Module):
    def __init__(self, words: Tensor) -> None:
        super().__init__()
        self.words = words
        # The runtime computes this once for each word, so its size costs nothing.
        self.word_in, self.word_out = nn.Linear(WIDTH, 192), nn.Linear(192, CHANNELS)
        self.shapes, self.kinds = nn.Embedding(SHAPES, CHANNELS), nn.Embedding(KINDS, CHANNELS)
        self.convs = nn.ModuleList(nn.Linear(3 * CHANNELS, CHANNELS) for _ in DILATIONS)
        self.head = nn.Linear(CHANNELS, 1)

        self.wide_state, self.wide_word = nn.Linear(CHANNELS, WIDE), nn.Linear(WIDTH, WIDE)
        self.wide_kinds = nn.Embedding(KINDS, WIDE)
        self.wide_convs = nn.ModuleList(nn.Linear(3 * WIDE, WIDE) for _ in WIDE_DILATIONS)
        self.block_convs = nn.ModuleList(nn.Linear(3 * WIDE, WIDE) for _ in BLOCK_DILATIONS)
        self.block_out, self.last_conv = nn.Linear(WIDE, WIDE), nn.Linear(3 * WIDE, WIDE)
        self.wide_head = nn.Linear(WIDE, 1)

        nn.init.normal_(self.word_in.weight, std=0.5)
        nn.init.normal_(self.wide_word.weight, std=0.2)
        nn.init.normal_(self.block_out.weight, std=0.005)
        for table in (self.shapes, self.kinds, self.wide_kinds):
            nn.init.normal_(table.weight, std=0.1)
        for head in (self.head, self.wide_head):
            nn.init.constant_(head.bias, -2)

    def forward(self, b: Batch, wide: bool = True) -> list[Tensor]:
        """Returns the first half's logits and, if wide, the second's."""
        distinct, places = b.ids.unique(return_inverse=True)
        words = self.words[distinct]
        keep = b.real[..., None].float()
        seen = keep
        if self.training:
            words = words + 0.025 * torch.randn_like(words)  # so that near synonyms score alike
            seen = keep * (torch.rand_like(keep) > 0.08)  # so that no one word decides
        x = F.embedding(places, self.word_out(self.word_in(words).relu())) * seen
        x = torch.addcmul(x, self.shapes(b.shapes) + self.kinds(b.kinds)[:, None], keep)
        for conv, step in zip(self.convs, DILATIONS, strict=True):
            x = convolve(x, conv, step, keep)
        first = self.head(x)[..., 0]
        if not wide:
            return [first]

        x = (self.wide_state(x) + self.wide_kinds(b.kinds)[:, None]) * keep
        x = torch.addcmul(x, F.embedding(places, self.wide_word(words)), seen)
        for conv, step in zip(self.wide_convs, WIDE_DILATIONS, strict=True):
            x = convolve(x, conv, step, keep)
        # Each block of tokens stands for the highest of its rows, or zero.
        rows, length, _ = x.shape
        blocks = F.pad(x, (0, 0, 0, -length % BLOCK)).view(rows, -1, BLOCK, WIDE).max(2)[0].relu()
        for conv, step in zip(self.block_convs, BLOCK_DILATIONS, strict=True):
            blocks = convolve(blocks, conv, step, keep[:, ::BLOCK])
        x = torch.addcmul(x, self.block_out(blocks).repeat_interleave(BLOCK, 1)[:, :length], keep)
        return [first, self.wide_head(convolve(x, self.last_conv, 1, keep))[..., 0]]


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv, self.mix = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.mix_norm, self.down_norm = nn.LayerNorm(WIDTH, 1e-12), nn.LayerNorm(WIDTH, 1e-12)

    def forward(self, x: Tensor, lengths: list[int]) -> Tensor:
        """x holds the windows end to end: on a CPU, padding costs as much as text."""
        heard, windows = [], self.qkv(x).float().split(lengths)
        with torch.autocast(x.device.type, enabled=False):  # too small to gain from it
            for window in windows:
                q, k, v = window.view(1, -1, 3, HEADS, WIDTH // HEADS).permute(2, 0, 3, 1, 4)
                heard.append(F.scaled_dot_product_attention(q, k, v)[0].transpose(0, 1).flatten(1))
        x = self.mix_norm(x + self.mix(torch.cat(heard)))
        return self.down_norm(x + self.down(F.gelu(self.up(x))))


class Encoder(nn.Module):
    def __init__(self, base: Base, words: Tensor) -> None:
        super().__init__()
        self.base, self.words = base, words
        self.shapes, self.kinds = nn.Embedding(SHAPES, WIDTH), nn.Embedding(KINDS, WIDTH)
        self.positions, self.norm = nn.Embedding(base.positions, WIDTH), nn.LayerNorm(WIDTH, 1e-12)
        self.layers = nn.ModuleList(Layer() for _ in range(base.layers))
        self.head = nn.Linear(WIDTH, 1)
        for part in (self.positions, self.norm, self.layers[: base.frozen]):
            part.requires_grad_(False)

    def load_pretrained(self) -> None:
        bert = self.base.tensors()
        state = self.state_dict()
        state["shapes.weight"].zero_()
        state["kinds.weight"].zero_()
        state["positions.weight"] = (
            bert["embeddings.position_embeddings.weight"]
            + bert["embeddings.token_type_embeddings.weight"][0]
        )[self.base.first_position :][: self.base.positions]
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
            for i in range(self.base.layers):
                for ours, names in theirs.items():
                    state[f"layers.{i}.{ours}.{part}"] = torch.cat(
                        [bert[f"encoder.layer.{i}.{n}.{part}"] for n in names]
                    )
        self.load_state_dict(state)

    def forward(self, b: Batch) -> Tensor:
        lengths, real = b.real.sum(1), F.pad(b.real, (2, 0), value=True)
        ids = F.pad(b.ids, (1, 1), value=OPEN).scatter(1, lengths[:, None] + 1, CLOSE)
        rows, positions = real.nonzero().T
        x = self.norm(self.words[ids[real]] + self.positions(positions))
        kinds, shapes = self.kinds(b.kinds[rows]), self.shapes(F.pad(b.shapes, (1, 1))[real])
        # PyTorch compiles a kernel for each new size, so a window of filler rounds the size up.
        filler = 64 - len(x) % 64
        x, told = (F.pad(t, (0, 0, 0, filler)) for t in (x, kinds + shapes))
        with torch.autocast(x.device.type, torch.bfloat16, self.training and halves_help(x)):
            for i, layer in enumerate(self.layers):
                if i == self.base.frozen:
                    x = F.dropout(x, 0.1, self.training) + told
                x = layer(x, [*(lengths + 2).tolist(), filler])
        return x.new_zeros(real.shape).masked_scatter(real, self.head(x[:-filler]))[:, 1:-1]


def halves_help(x: Tensor) -> bool:
    """Without instructions for it, bfloat16 is many times slower."""
    return x.is_cuda or bool(torch.cpu.get_capabilities().get("avx512_bf16"))
