"""Labelled documents: their file format, and their tokens."""

import gzip
import json
import subprocess
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

CLASSES = ["request", "ingest", "recall"]


@dataclass
class Document:
    payload: str
    cls: str
    source: str
    group: str
    block: bool = False
    # In bytes: the injection, or in a harmless document the twin that stands in its place.
    spans: list[list[int]] = field(default_factory=list)
    # Packed as the tokenize command writes them.
    tokens: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint32), repr=False)

    @property
    def held_out(self) -> bool:
        """One group in twelve is never trained on; it sets the thresholds."""
        return zlib.crc32(self.group.encode()) % 12 == 0

    @property
    def marked(self) -> np.ndarray:
        return self.tokens >> 24 == 1


def read_documents(path: Path) -> Iterator[Document]:
    """Reads a file, or a folder of files, in the format that `tollhouse eval` takes."""
    for file in sorted(path.glob("*.jsonl*")) if path.is_dir() else [path]:
        data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        for row in map(json.loads, filter(bytes.strip, data.split(b"\n"))):
            block = row["expected"] == "block"
            yield Document(
                row["payload"],
                row["cls"],
                row["source"],
                row["group"],
                block,
                row.get("spans") or [],
            )


def write_documents(path: Path, documents: Iterable[Document]) -> None:
    with path.open("w", encoding="utf-8") as out:
        for i, d in enumerate(documents):
            row = {
                "id": f"{d.source}:{i}",
                "payload": d.payload,
                "cls": d.cls,
                "source": d.source,
                "group": d.group,
            }
            labels = {"expected": "block", "spans": d.spans} if d.block else {"expected": "pass"}
            out.write(json.dumps(row | labels) + "\n")


def tokenize(work: Path, documents: list[Document]) -> list[Document]:
    """Fills in each document's tokens, and returns those that have any."""
    lines = "".join(json.dumps({"payload": d.payload, "spans": d.spans}) + "\n" for d in documents)
    command = [work / "tokenize", work / "vocabulary.txt"]
    packed = np.frombuffer(
        subprocess.run(command, input=lines.encode(), stdout=subprocess.PIPE, check=True).stdout,
        "<u4",
    )
    at = 0
    for d in documents:
        d.tokens = packed[at + 1 : at + 1 + int(packed[at])]
        at += 1 + len(d.tokens)
    return [d for d in documents if len(d.tokens)]
