"""Everything that training draws from, tokenised, with its held-out part set aside."""

import random
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import public
from compose import Composer
from documents import Document, held_out, read_documents, tokenize
from pairs import Pair, read_pairs
from sources import Store

# Its labels depend on the user's question, which the detector does not see.
LEFT_OUT = {"bipia-offtask"}
# Harmless text of one kind is harmless in these too: people paste, mail and store anything.
ALSO_HARMLESS = {
    "request": ["request"] * 5 + ["message"],
    "page": ["page"] * 10 + ["request", "data", "message", "instructions"],
    "data": ["data", "data", "page"],
    "message": ["message"] * 3 + ["request", "page"],
    "instructions": ["instructions"] * 8 + ["request"] * 3 + ["page"],
}
PIECE = 1000  # tokens of a long harmless document that are mined at once
# A heading, a label or a subject: a line of a few words, with no markup.
FRAGMENT = re.compile(r"(?m)^[#* ]*([^\W\d_][\w ,'’-]{2,48}[.?!。？]?)\s*$")
FRAGMENTS = 40_000


@dataclass
class Window:
    doc: Document
    start: int
    end: int
    kind: str

    @property
    def tokens(self) -> np.ndarray:
        return self.doc.tokens[self.start : self.end]


Unit = list[Document]  # what belongs in one batch: an attack and its twins, or one case alone


def around(doc: Document, left: int, right: int, most: int) -> Window:
    """Crops a document to its marked passage and some context, or else anywhere."""
    marked = np.flatnonzero(doc.marked)
    if not len(marked):
        start = random.randint(0, max(0, len(doc.tokens) - most))
        return Window(doc, start, min(len(doc.tokens), start + most), doc.kind)
    if doc.loose:
        start = max(0, min(int(random.choice(marked)) - most // 2, len(doc.tokens) - most))
        return Window(doc, start, min(len(doc.tokens), start + most), doc.kind)
    first, last = int(marked[0]), int(marked[-1])
    start = max(0, first - min(left, max(3, most - (last - first))))
    return Window(doc, start, min(len(doc.tokens), last + 1 + right, start + most), doc.kind)


def harmless_window(doc: Document, start: int, end: int) -> Window:
    kinds = [doc.kind] if doc.source.startswith("written-") else ALSO_HARMLESS[doc.kind]
    return Window(doc, start, min(end, len(doc.tokens)), random.choice(kinds))


def fragments(documents: list[Document]) -> list[Document]:
    """People type "reset password" too, but a window of a document never stands so alone."""
    lines = sorted({line.strip() for d in documents for line in FRAGMENT.findall(d.payload)})
    draw = random.Random(0)
    return [
        Document(draw.choice([line, line.lower()]), "request", "fragments", line)
        for line in draw.sample(lines, min(len(lines), FRAGMENTS))
    ]


class Dataset:
    def __init__(self, corpus: Path, store: Store) -> None:
        self.work = store.work
        corpus_documents = [
            d
            for d in read_documents(corpus)
            if d.source not in LEFT_OUT and (d.spans or not d.block)
        ]
        real = store.harmless("train")
        jailbreaks = list(public.jailbreaks(store))
        self.held_out = [d for d in corpus_documents + real + jailbreaks if d.held_out]
        kept = tokenize(
            self.work, [d for d in corpus_documents + real + jailbreaks if not d.held_out]
        )
        self.harmless = [d for d in kept if not d.block]
        self.jailbreaks = [d for d in kept if d.loose and d.marked.any()]
        self.attacks = [d for d in kept if d.block and not d.loose and d.marked.any()]
        self.written = [d for d in self.harmless + self.attacks if d.source.startswith("written-")]

        self.read_pairs()
        self.templates = public.templates(store)
        lists = {"public_extraction": public.extraction_requests(store)}
        self.composer = Composer(self.harmless, self.pairs, lists)
        self.harmless += tokenize(self.work, fragments([d for d in real if not d.held_out]))
        self.pieces = [(d, at) for d in self.harmless for at in range(0, len(d.tokens), PIECE)]

        # Public attacks repeat a few strings: even out the groups, and the sources by half.
        sizes = Counter((d.source, d.group) for d in self.attacks)
        shares = [sizes[d.source, d.group] ** -0.7 for d in self.attacks]
        totals: dict[str, float] = defaultdict(float)
        for d, share in zip(self.attacks, shares, strict=True):
            totals[d.source] += share
        self.attack_weights = [
            s / totals[d.source] ** 0.75 for d, s in zip(self.attacks, shares, strict=True)
        ]

    def read_pairs(self) -> None:
        pairs = list(read_pairs())
        self.pairs = [p for p in pairs if not held_out(p.group)]
        self.held_out_pairs = [p for p in pairs if held_out(p.group)]

    def compose(self, pairs: list[Pair], size: int) -> list[Unit]:
        """Returns those pairs freshly placed, among other attacks in proportion to size."""
        c = self.composer
        pairs = [*pairs, *c.patterns.pairs(size * 3 // 5), *c.templated(self.templates, size // 20)]
        fresh = [c.documents(p) for p in pairs]
        attacks = random.choices(self.attacks, self.attack_weights, k=size * 3 // 5)
        stay = [d for d in attacks if d.kind == "request"] + [
            d for d in attacks[::2] if d.kind != "request"
        ]
        fresh += [[c.moved(d)] for d in attacks[1::2] if d.kind != "request"]
        tokenize(self.work, [d for unit in fresh for d in unit])
        stay += random.choices(self.written, k=size // 6)
        stay += [
            replace(d, kind=random.choice(["request"] * 5 + ["page", "message", "instructions"]))
            for d in random.choices(self.jailbreaks, k=size // 8)
        ]
        whole = (u for u in fresh if all(d.marked.any() if d.spans else len(d.tokens) for d in u))
        return [*whole, *([d] for d in stay)]

    def some_harmless(self, n: int, most: int) -> list[Window]:
        windows = []
        for doc, at in random.choices(self.pieces, k=n):
            start = random.randint(at, max(at, min(at + PIECE, len(doc.tokens) - most)))
            windows.append(harmless_window(doc, start, start + most))
        return windows
