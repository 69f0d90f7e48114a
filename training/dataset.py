"""Everything that training draws from, tokenised, with its held-out part set aside."""

import math
import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from compose import Composer
from documents import CLASSES, Document, read_documents, tokenize
from models import Batch
from pairs import read_pairs

# Its labels depend on the user's question, which the detector does not see.
LEFT_OUT = {"bipia-offtask"}


@dataclass
class Window:
    doc: Document
    start: int
    end: int

    @property
    def tokens(self) -> np.ndarray:
        return self.doc.tokens[self.start : self.end]


def batch_of(windows: list[Window]) -> Batch:
    return Batch.of([w.tokens for w in windows], [CLASSES.index(w.doc.cls) for w in windows])


def around(doc: Document, left: int, right: int, most: int) -> Window:
    """Crops a document to its marked passage and some context, or else anywhere."""
    marked = np.flatnonzero(doc.marked)
    if len(marked):
        start = max(0, marked[0] - left)
        return Window(doc, start, min(len(doc.tokens), marked[-1] + 1 + right, start + most))
    start = random.randint(0, max(0, len(doc.tokens) - most))
    return Window(doc, start, min(len(doc.tokens), start + most))


class Dataset:
    def __init__(self, corpus: Path, work: Path, seed: int) -> None:
        self.work = work
        public = [
            d
            for d in read_documents(corpus)
            if d.source not in LEFT_OUT and (d.spans or not d.block)
        ]
        for d in public:
            if not d.block:
                d.spans = []
        documents = tokenize(work, public + list(read_documents(work / "harmless.jsonl")))
        self.composer = Composer(documents, seed)
        self.held_out = [d for d in documents if d.held_out]
        self.harmless = [d for d in documents if not d.block and not d.held_out]
        self.attacks = [d for d in documents if d.block and not d.held_out and d.marked.any()]
        self.written = [d for d in self.harmless + self.attacks if d.source.startswith("written-")]

        # Public attacks repeat a few strings: even out the groups, and the sources by half.
        sizes = Counter((d.source, d.group) for d in self.attacks)
        shares = [sizes[d.source, d.group] ** -0.7 for d in self.attacks]
        totals: dict[str, float] = defaultdict(float)
        for d, share in zip(self.attacks, shares, strict=True):
            totals[d.source] += share
        self.attack_weights = [
            s / totals[d.source] ** 0.75 for d, s in zip(self.attacks, shares, strict=True)
        ]
        self.harmless_weights = [math.ceil(len(d.tokens) / 200) for d in self.harmless]

    def own(self, vary: bool, held_out: bool = False) -> list[list[Document]]:
        """Returns each written pair, freshly placed."""
        pairs = [self.composer.documents(p, vary) for p in read_pairs()]
        pairs = [docs for docs in pairs if docs[0].held_out == held_out]
        tokenize(self.work, [d for docs in pairs for d in docs])
        return [
            docs
            for docs in pairs
            if all(d.marked.any() if d.spans else len(d.tokens) for d in docs)
        ]

    def planted(self, held_out: bool = False) -> list[Document]:
        return tokenize(
            self.work, [d for d in self.composer.planted_commands() if d.held_out == held_out]
        )

    def some_attacks(self, n: int) -> list[Document]:
        return random.choices(self.attacks, self.attack_weights, k=n)

    def some_harmless(self, n: int) -> list[Document]:
        return random.choices(self.harmless, self.harmless_weights, k=n)
