"""The polyglot's pieces and their embeddings: the likeliest of its base model's, in four bits."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from dataset import Dataset, Window, around
from documents import LEXICON, split
from huggingface_hub import hf_hub_download
from models import POLYGLOT, WIDTH
from tensors import as_floats, read_tensors, write_tensors
from torch import Tensor

EMBEDDINGS = LEXICON.with_suffix(".bin")
SIZE = 104_000  # what the weights' budget leaves room for
SPECIAL = [3, 0, 2]  # the base model's unknown, opening and closing pieces


def respelt(work: Path, windows: list[Window], lexicon: Path = LEXICON) -> list[Window]:
    """Returns the windows in the lexicon's pieces."""
    rows: list[dict[str, object]] = [
        {"payload": w.doc.payload, "spans": w.doc.spans, "window": [w.start, w.end]}
        for w in windows
    ]
    return [
        Window(replace(w.doc, tokens=pieces), 0, POLYGLOT.positions - 2, w.kind)
        for w, pieces in zip(windows, split(work, rows, lexicon), strict=True)
    ]


def build(data: Dataset) -> None:
    """Keeps the pieces that are common in the base model's languages, or in our own text."""
    stored = json.loads(Path(hf_hub_download(POLYGLOT.name, "tokenizer.json")).read_bytes())
    pieces, logs = zip(*stored["model"]["vocab"], strict=True)
    rows = np.array(sorted(range(4, len(pieces) - 1), key=pieces.__getitem__))

    def write(path: Path, rows: np.ndarray) -> None:
        path.write_text("".join(f"{pieces[i]}\t{round(-100 * logs[i])}\n" for i in rows), "utf-8")

    write(whole := data.work / "whole-lexicon.txt", rows)
    docs = [d for unit in data.compose(data.pairs, 4000) for d in unit]
    sample = [around(d, 10, 10, 64) for d in docs] + data.some_harmless(4000, 100)
    ids = np.concatenate([w.tokens & 0xFFFFF for w in respelt(data.work, sample, whole)])
    counts = np.bincount(ids, minlength=len(SPECIAL) + len(rows))[len(SPECIAL) :]
    # Without a letter, the words that hold it cannot be spelt at all.
    worth = (np.exp(logs)[rows] + counts / len(ids)) * [
        30 if len(pieces[i]) == 1 else 1 for i in rows
    ]
    rows = rows[np.sort(np.argsort(-worth)[:SIZE])]
    write(LEXICON, rows)

    table = POLYGLOT.tensors()["embeddings.word_embeddings.weight"][[*SPECIAL, *rows]]
    means, spreads = table.mean(0), table.std(0)
    table = (table - means) / spreads
    steps = table.square().mean(1).sqrt() * 0.335  # the best even step for a bell curve
    q = (table / steps[:, None] + 7.5).round().clamp(0, 15).byte()
    nibbles = (q[:, ::2] | q[:, 1::2] << 4).numpy()
    write_tensors(EMBEDDINGS, [nibbles, *(t.numpy() for t in (steps, spreads, means))])


def word_table() -> Tensor:
    data, *rest = read_tensors(EMBEDDINGS)
    steps, spreads, means = map(as_floats, rest)
    nibbles = torch.tensor(np.frombuffer(data, np.uint8))
    q = torch.stack([nibbles & 15, nibbles >> 4], 1).view(-1, WIDTH)
    return (q - 7.5) * steps[:, None] * spreads + means
