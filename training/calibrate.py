"""Turns the two networks' logits into probabilities, on held-out cases.

It reads the logits from the Go runtime, so rounding to int8 is accounted for.
"""

import json
import logging
import random
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from dataset import Dataset
from documents import Document, write_documents
from sklearn.linear_model import LogisticRegression

GATE = -1.5  # the screener's logit above which the encoder reads
# A probability of 0.5 is placed where at most these shares of held-out harmless cases are blocked.
ORDINARY_ALARMS, TWIN_ALARMS = 0.003, 0.031
DOUBT_SHARE = 0.06  # of ordinary ones


@dataclass
class Probed:
    doc: Document
    windows: np.ndarray  # a row of screener and encoder logits for each
    cleared: float


def held_out_cases(data: Dataset) -> list[Document]:
    rng = random.Random(0)
    own = [d for pair in data.own(vary=False, held_out=True) for d in pair]
    attacks = [d for d in data.held_out if d.block]
    return (
        own
        + [d for d in data.held_out if not d.block]
        + rng.sample(attacks, min(len(attacks), 600))
    )


def probe(root: Path, work: Path, docs: list[Document], gate: float = GATE) -> list[Probed]:
    write_documents(work / "held-out.jsonl", docs)
    command = [
        "go",
        "run",
        "./training/probe",
        "-gate",
        str(gate),
        str(work / "held-out.jsonl"),
    ]
    rows = map(
        json.loads,
        subprocess.run(command, cwd=root, stdout=subprocess.PIPE, check=True).stdout.splitlines(),
    )
    return [
        Probed(
            doc,
            np.array([[r["Screener"], r["Encoder"]] for r in row["readings"] or []]).reshape(-1, 2),
            row["cleared"],
        )
        for doc, row in zip(docs, rows, strict=True)
    ]


def is_twin(doc: Document) -> bool:
    return doc.source.startswith(("own-", "written-"))


def fit(cases: list[Probed]) -> dict[str, object]:
    """One fit serves all classes: the networks know the class, and few requests are held out."""
    block = np.array([c.doc.block for c in cases])
    twin = np.array([is_twin(c.doc) for c in cases])
    read = [c.windows[c.windows[:, 0] > GATE] for c in cases]
    reached = np.array([len(w) > 0 for w in read])
    # A case scores as its highest window, which depends on the weights: go round a few times.
    weights = np.array([0.3, 1.0])
    for _ in range(3):
        best = np.array([w[(w @ weights).argmax()] for w in read if len(w)])
        both = LogisticRegression().fit(best, block[reached])
        weights = both.coef_[0].clip(min=0)
    logits = np.full(len(cases), -30.0)
    logits[reached] = best @ weights
    ordinary = ~block & ~twin
    # Moving the bias changes the share of attacks that the probability assumes, not its scale.
    bias = -max(
        np.quantile(logits[ordinary], 1 - ORDINARY_ALARMS),
        np.quantile(logits[~block & twin], 1 - TWIN_ALARMS),
    )
    logging.info("fitted bias %.2f, shipped bias %.2f", both.intercept_[0], bias)

    highest = np.array([max([c.cleared, *c.windows[:, 0]]) for c in cases])
    alone = LogisticRegression().fit(highest[:, None], block)
    alone_bias, alone_weight = alone.intercept_[0] + bias - both.intercept_[0], alone.coef_[0, 0]
    final = np.where(reached, logits + bias, alone_bias + alone_weight * highest)
    doubt = 1 / (1 + np.exp(-np.quantile(final[ordinary], 1 - DOUBT_SHARE)))
    return {
        "gate": GATE,
        "both": np.round([bias, *weights], 4).tolist(),
        "alone": np.round([alone_bias, alone_weight], 4).tolist(),
        "doubt": round(float(doubt), 5),
    }


def calibrate(root: Path, data: Dataset) -> None:
    fitted = fit(probe(root, data.work, held_out_cases(data)))
    (root / "internal/detect/calibration.json").write_text(json.dumps(fitted, indent=1) + "\n")
