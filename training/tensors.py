"""The weights files: tensors in a fixed order, each after its size in bytes."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch


def read_tensors(path: Path) -> Iterator[bytes]:
    data, at = path.read_bytes(), 0
    while at < len(data):
        size = int.from_bytes(data[at : at + 4], "little")
        yield data[at + 4 : at + 4 + size]
        at += 4 + size


def write_tensors(path: Path, tensors: Iterable[np.ndarray]) -> None:
    path.write_bytes(b"".join(t.nbytes.to_bytes(4, "little") + t.tobytes() for t in tensors))


def as_floats(data: bytes) -> torch.Tensor:
    return torch.tensor(np.frombuffer(data, "<f4"))
