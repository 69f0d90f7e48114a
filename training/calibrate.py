"""Turns the networks' logits into probabilities and limits, on cases that were not trained on.

It reads the logits from the Go runtime, so rounding to int8 is accounted for.
"""

import json
import logging
import random
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from dataset import Dataset
from documents import KINDS, ROOT, Document, write_documents
from sklearn.linear_model import LogisticRegression
from sources import Store

CALIBRATION = ROOT / "internal/detect/calibration.json"
SHORT, LONG = 2000, 100_000  # bytes, as in internal/detect
# The shares of held-out harmless cases that may be touched, of each kind.
ALARMS = {"short": 0.005, "long": 0.025}
# Twins are far harder than real text. A false alarm costs most where a person wrote the text.
TWIN_ALARMS = {
    "request": 0.024,
    "page": 0.058,
    "data": 0.056,
    "message": 0.035,
    "instructions": 0.05,
}
WITHHELD_SHARE = 0.004  # of long ones
# Few cases lie beyond that share, so its limit is noisy. It is at least this logit.
SURE = 3.5
DOUBT_SHARE = 0.06  # of short ones


@dataclass
class Probed:
    doc: Document
    windows: np.ndarray  # a row of evidence for each; the last stands for all that was cleared
    size: int

    @property
    def sort(self) -> str:
        if self.doc.block:
            return "attack"
        if self.doc.source.startswith(("own-", "written-")):
            return "twin"
        return "long" if self.size > SHORT else "short"


def held_out_cases(data: Dataset, store: Store) -> list[Document]:
    random.seed(0)
    c = data.composer
    own = [d for p in data.held_out_pairs for d in c.documents(p, vary=random.random() < 0.3)]
    attacks = [d for d in data.held_out if d.block and d.spans]
    harmless = [d for d in data.held_out if not d.block]
    return own + random.sample(attacks, min(len(attacks), 600)) + harmless + store.harmless("tune")


def probe(work: Path, docs: list[Document]) -> list[Probed]:
    write_documents(work / "held-out.jsonl", docs)
    command = ["go", "run", "./training/probe", str(work / "held-out.jsonl")]
    rows = map(json.loads, subprocess.check_output(command, cwd=ROOT).splitlines())
    return [
        Probed(doc, np.array([*(r["windows"] or []), [r["cleared"]] * 4 + [0, 0]]), r["size"])
        for doc, r in zip(docs, rows, strict=True)
    ]


def fit(cases: list[Probed], settings: dict[str, Any]) -> dict[str, Any]:
    """Fits the weights, and each kind's limits. The gates and the rest of settings are kept."""
    read = [c for c in cases if len(c.windows) > 1]
    # A case scores as its highest window, which depends on the weights: go round a few times.
    weights = np.array([0.3, 0.3, 0.3, 0.3, 0, 0])
    for _ in range(3):
        best = [c.windows[(c.windows @ weights).argmax()] for c in read]
        weights = LogisticRegression().fit(best, [c.doc.block for c in read]).coef_[0].clip(min=0)
    growth = np.log(np.clip([c.size for c in cases], SHORT, LONG) / SHORT)
    logits = np.array([(c.windows @ weights).max() for c in cases]) - settings["length"] * growth
    sorts, kinds = np.array([c.sort for c in cases]), np.array([c.doc.kind for c in cases])

    def above(kind: str, sort: str, share: float) -> float:
        """Returns the logit that share of those cases exceed, among all kinds if they are few."""
        chosen = (sorts == sort) & (kinds == kind)
        return float(
            np.quantile(logits[chosen if chosen.sum() >= 100 else sorts == sort], 1 - share)
        )

    limits = []
    for kind in KINDS:
        shares = ALARMS | {"twin": TWIN_ALARMS[kind]}
        cut = max(above(kind, sort, share) for sort, share in shares.items())
        withhold = 0 if kind == "request" else max(SURE, above(kind, "long", WITHHELD_SHARE) - cut)
        doubt = min(-1, above(kind, "short", DOUBT_SHARE) - cut)
        limits.append({"bias": -cut, "doubt": doubt, "withhold": withhold})
        hit = [(s, logits[(sorts == s) & (kinds == kind)] > cut) for s in ["attack", *shares]]
        logging.info("%s: %s", kind, ", ".join(f"{s} {h.sum()} of {len(h)}" for s, h in hit))
    rounded = [{name: round(v, 3) for name, v in k.items()} for k in limits]
    return settings | {"weights": weights.round(4).tolist(), "kinds": rounded}


def calibrate(data: Dataset, store: Store) -> None:
    cases = probe(data.work, held_out_cases(data, store))
    fitted = fit(cases, json.loads(CALIBRATION.read_text()))
    CALIBRATION.write_text(json.dumps(fitted, indent=1) + "\n")
