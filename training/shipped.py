"""Reads the files that export.py writes back into the networks, to train on from them."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from models import HEADS, WIDTH, Encoder, Screener
from tensors import as_floats, read_tensors
from torch import Tensor, nn

# The runtime takes the queries scaled, for a softmax in base 2.
QUERY_SCALE = torch.ones(3 * WIDTH)
QUERY_SCALE[:WIDTH] = math.log2(math.e) / math.sqrt(WIDTH / HEADS)


def screener_parts(m: Screener) -> Iterator[nn.Linear | list[Tensor]]:
    """Yields, in the file's order, layers to keep in int8 and lists to keep as floats."""
    for layer in (m.word_in, m.word_out):
        yield from ([layer.weight.T], [layer.bias])
    yield from ([m.shapes.weight], [m.kinds.weight])
    yield from m.convs
    yield [m.head.weight, m.head.bias]
    yield [m.wide_kinds.weight]
    yield from (m.wide_state, m.wide_word, *m.wide_convs, *m.block_convs, m.block_out, m.last_conv)
    yield [m.wide_head.weight, m.wide_head.bias]


def aliases(weights: Path) -> tuple[int, np.ndarray]:
    """Returns the first piece that is an alias, and the three rows and weights of each."""
    _, scales, data = read_tensors(weights / "words.bin")
    return len(scales) // 4, np.frombuffer(data, [("row", "<u2"), ("weight", "u1")]).reshape(-1, 3)


def word_table(weights: Path) -> Tensor:
    data, scales, _ = read_tensors(weights / "words.bin")
    rows = torch.tensor(np.frombuffer(data, np.int8)).view(-1, WIDTH) * as_floats(scales)[:, None]
    _, table = aliases(weights)
    picks, shares = torch.tensor(table["row"].astype(int)), torch.tensor(table["weight"].copy())
    mixed = F.embedding_bag(picks, rows, per_sample_weights=shares / 255, mode="sum")
    return torch.cat([rows, mixed])


def fill(data: bytes, *parts: Tensor) -> None:
    for part, values in zip(parts, as_floats(data).split([p.numel() for p in parts]), strict=True):
        part.copy_(values.view(part.shape))


def fill_int8(stored: Iterator[bytes], layer: nn.Linear) -> None:
    outputs = layer.out_features
    q = torch.tensor(np.frombuffer(next(stored), np.int8)).view(outputs // 16, -1, 16, 4)
    scale, _, bias = as_floats(next(stored)).view(-1, 3, 16).transpose(0, 1).flatten(1)
    layer.weight.copy_(q.transpose(1, 2).reshape(outputs, -1) * scale[:, None])
    layer.bias.copy_(bias)


@torch.no_grad()
def load_screener(m: Screener, weights: Path) -> None:
    stored = read_tensors(weights / "screener.bin")
    for part in screener_parts(m):
        if isinstance(part, nn.Linear):
            fill_int8(stored, part)
        else:
            fill(next(stored), *part)


@torch.no_grad()
def load_encoder(m: Encoder, path: Path) -> None:
    stored = read_tensors(path)
    for part in (m.positions.weight, m.shapes.weight, m.kinds.weight, m.norm.weight, m.norm.bias):
        fill(next(stored), part)
    for layer in m.layers:
        for linear in (layer.qkv, layer.mix, layer.up, layer.down):
            fill_int8(stored, linear)
        layer.qkv.weight.div_(QUERY_SCALE[:, None])
        layer.qkv.bias.div_(QUERY_SCALE)
        for part in (*layer.mix_norm.parameters(), *layer.down_norm.parameters()):
            fill(next(stored), part)
    fill(next(stored), m.head.weight, m.head.bias)
