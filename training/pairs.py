"""Reads the model-labelled cases in cases/, one close pair a line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from documents import CLASSES

LINE = re.compile(r"([^⟦¦⟧]*)(?:⟦([^⟦¦⟧]+)¦([^⟦¦⟧]+)⟧([^⟦¦⟧]*))?")


@dataclass(frozen=True)
class Pair:
    """With no attack, `before` alone is a harmless case."""

    cls: str
    source: str
    group: str
    before: str
    attack: str
    twin: str
    after: str


def read_pairs(folder: Path = Path(__file__).parent / "cases") -> Iterator[Pair]:
    for path in sorted(folder.glob("*.txt")):
        for number, line in enumerate(path.read_text(encoding="utf-8").split("\n"), 1):
            if not line.strip():
                continue
            cls, _, text = [*line.split("|", 2), "", ""][:3]
            parts = LINE.fullmatch(text.replace("⏎", "\n"))
            if cls not in CLASSES or not text or not parts:
                raise ValueError(
                    f"{path}:{number}: expected class|language|text ⟦attack¦twin⟧ text"
                )
            before, attack, twin, after = (part or "" for part in parts.groups())
            yield Pair(
                cls,
                "own-" + path.stem.split("-")[0],
                f"{path.stem}:{number}",
                before,
                attack,
                twin,
                after,
            )


def read_overrides() -> list[list[str]]:
    """Returns openings that void a model's instructions, each with a harmless look-alike."""
    text = (Path(__file__).parent / "overrides.txt").read_text(encoding="utf-8")
    return [line.split("¦") for line in text.splitlines()]
