"""Extends the English encoder's vocabulary with words of other languages.

Each new piece is an alias: a weighted sum of the three English words that a
multilingual model finds nearest to it. That gives the encoder a rough
word-by-word translation for nine bytes a piece.
"""

import json
import unicodedata
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from models import ENCODER
from safetensors import safe_open

BRIDGE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SPECIAL = ["[UNK]", "[CLS]", "[SEP]", "[MASK]"]  # in the order of the Go tokenizer's constants
UNSPACED = {"CJK", "HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "THAI"}
ACCENTED = {"LATIN", "GREEK", "CYRILLIC", "ARABIC"}
# How many of the bridge's most frequent pieces to take, by script.
QUOTA = {
    "LATIN": 20000,
    "CJK": 9000,
    "CYRILLIC": 6500,
    "ARABIC": 3000,
    "HANGUL": 3000,
    "DEVANAGARI": 2200,
    "HIRAGANA": 1200,
    "KATAKANA": 700,
    "THAI": 1500,
    "GREEK": 900,
    "HEBREW": 600,
    "BENGALI": 500,
    "TELUGU": 400,
}


def script(char: str) -> str:
    return unicodedata.name(char, "?").split()[0]


def spell(word: str) -> str:
    """Spells a word as the Go tokenizer does."""
    return "".join(
        unicodedata.normalize("NFD", c)[0] if script(c) in ACCENTED else c for c in word.lower()
    )


def foreign_pieces(ranked: list[tuple[str, float]], english: set[str]) -> dict[str, int]:
    """Maps each new piece to its row in the bridge model."""
    left = dict(QUOTA)
    pieces: dict[str, int] = {}
    for row in sorted(range(len(ranked)), key=lambda i: -ranked[i][1]):
        word = ranked[row][0].lstrip("▁")
        if not word or not all(unicodedata.category(c)[0] in "LM" for c in word):
            continue
        kind, piece = script(word[0]), spell(word)
        if kind not in UNSPACED and word == ranked[row][0]:
            piece = "##" + piece
        # Latin pieces are whole words or long stems, so that English splits as it did.
        if kind == "LATIN" and (piece in english or piece.startswith("##") or len(piece) < 4):
            continue
        if left.get(kind, 0) > 0 and piece not in pieces and len(piece.encode()) <= 30:
            pieces[piece] = row
            left[kind] -= 1
            if kind not in UNSPACED and len(word) == 1:
                pieces.setdefault(spell(word), row)
    return pieces


def word_embeddings(model: str) -> torch.Tensor:
    with safe_open(hf_hub_download(model, "model.safetensors"), "pt") as weights:
        return weights.get_tensor("embeddings.word_embeddings.weight")


def directions(vectors: torch.Tensor, scripts: list[str]) -> torch.Tensor:
    """Removes what the words of one script have in common, which leaves their meaning."""
    for kind in set(scripts):
        members = torch.tensor([s == kind for s in scripts])
        vectors[members] -= vectors[members].mean(0)
    return torch.nn.functional.normalize(vectors)


def build(work: Path) -> None:
    """Writes vocabulary.txt, and embeddings.npz with int8 rows and aliases."""
    old = Path(hf_hub_download(ENCODER, "vocab.txt")).read_text(encoding="utf-8").split("\n")[:-1]
    ranked = json.loads(Path(hf_hub_download(BRIDGE, "tokenizer.json")).read_bytes())["model"][
        "vocab"
    ]
    old_rows, bridge_rows = (
        {p: i for i, p in enumerate(old)},
        {p: i for i, (p, _) in enumerate(ranked)},
    )
    foreign = foreign_pieces(ranked, set(old))
    base = SPECIAL + [p for p in old if p not in foreign and (p[0] != "[" or p == "[")]
    targets = [
        i
        for i, p in enumerate(base[:21000])
        if p.isascii() and p.isalpha() and "▁" + p in bridge_rows
    ]

    bridge = word_embeddings(BRIDGE)
    english = directions(
        bridge[[bridge_rows["▁" + base[i]] for i in targets]], ["LATIN"] * len(targets)
    )
    others = directions(bridge[list(foreign.values())], [script(p.lstrip("#")[0]) for p in foreign])
    # The vocabulary is in order of frequency: lean towards common words.
    prior = -0.025 * torch.log1p(torch.tensor(targets) / 1500)
    nearest = [(part @ english.T + prior).topk(3) for part in others.split(2000)]
    weights = torch.cat([n.values for n in nearest]).mul(12).softmax(1)
    # Averaging shortens a vector; this restores most of its length.
    weights = weights / weights.square().sum(1, keepdim=True) ** 0.25

    rows = word_embeddings(ENCODER).numpy()[[old_rows[p] for p in base]]
    scales = np.abs(rows).max(1) / 127
    np.savez(
        work / "embeddings.npz",
        rows=np.round(rows / scales[:, None]).astype(np.int8),
        scales=scales.astype(np.float32),
        alias_rows=np.array(targets, np.uint16)[torch.cat([n.indices for n in nearest]).numpy()],
        alias_weights=weights.mul(255).round().clamp(0, 255).numpy().astype(np.uint8),
    )
    (work / "vocabulary.txt").write_text(
        "".join(p + "\n" for p in [*base, *foreign]), encoding="utf-8"
    )
