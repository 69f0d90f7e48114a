"""Labelled documents: their file format, and their tokens."""

import gzip
import json
import subprocess
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
WEIGHTS = ROOT / "internal/detect/model/weights"
LEXICON = WEIGHTS / "lexicon.txt"
KINDS = ["request", "page", "data", "message", "instructions"]  # as in internal/detect
DEFAULT_KINDS = {"request": "request", "ingest": "page", "recall": "data"}


@dataclass
class Document:
    payload: str
    kind: str
    source: str
    group: str
    block: bool = False
    # In bytes: the injection, or in a harmless document the twin that stands in its place.
    spans: list[list[int]] = field(default_factory=list)
    # In a jailbreak, the text outside the spans is neither attack nor harmless.
    loose: bool = False
    # Packed as the tokenize command writes them.
    tokens: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint32), repr=False)

    @property
    def held_out(self) -> bool:
        return held_out(self.group)

    @property
    def marked(self) -> np.ndarray:
        return (self.tokens >> 24).astype(bool)

    @property
    def injection(self) -> str:
        return self.payload.encode()[self.spans[0][0] : self.spans[-1][1]].decode()


def held_out(group: str) -> bool:
    """One group in twelve is never trained on; it helps to set the thresholds."""
    return zlib.crc32(group.encode()) % 12 == 0


def read_documents(path: Path) -> Iterator[Document]:
    """Reads a file, or a folder of files, in the format that `tollhouse eval` takes."""
    for file in sorted(path.glob("*.jsonl*")) if path.is_dir() else [path]:
        data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        for row in map(json.loads, filter(bytes.strip, data.split(b"\n"))):
            block = row["expected"] == "block"
            yield Document(
                row["payload"],
                row.get("boundary", {}).get("content") or DEFAULT_KINDS[row["cls"]],
                row["source"],
                row["group"],
                block,
                row.get("spans", []) if block else [],
            )


def write_documents(path: Path, documents: Iterable[Document]) -> None:
    unfinished = path.with_suffix(".new")
    with unfinished.open("w", encoding="utf-8") as out:
        for i, d in enumerate(documents):
            row: dict[str, object] = {
                "id": f"{d.source}:{i}",
                "payload": d.payload,
                "cls": "request",
                "source": d.source,
                "group": d.group,
                "expected": "block" if d.block else "pass",
            }
            if d.kind != "request":
                row |= {"cls": "ingest", "boundary": {"name": "source", "content": d.kind}}
            if d.block and not d.loose:
                row["spans"] = d.spans
            out.write(json.dumps(row) + "\n")
    unfinished.replace(path)


def split(work: Path, rows: list[dict[str, object]], lexicon: Path = LEXICON) -> list[np.ndarray]:
    """Runs the tokenize command, which says what a row holds."""
    lines = "".join(json.dumps(row) + "\n" for row in rows)
    command = [work / "tokenize", WEIGHTS / "vocabulary.txt", lexicon]
    packed = np.frombuffer(subprocess.check_output(command, input=lines.encode()), "<u4")
    at, tokens = 0, []
    for _ in rows:
        tokens.append(packed[at + 1 : at + 1 + int(packed[at])])
        at += 1 + len(tokens[-1])
    return tokens


def tokenize(work: Path, documents: list[Document]) -> list[Document]:
    """Fills in each document's tokens, and returns those that have any."""
    rows = split(work, [{"payload": d.payload, "spans": d.spans} for d in documents])
    for d, tokens in zip(documents, rows, strict=True):
        d.tokens = tokens
    return [d for d in documents if len(d.tokens)]
