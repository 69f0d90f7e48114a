"""Compares the shipped cascade with its encoder alone, each at 1% false alarms.

The encoder alone reads every token, which takes about four CPU-minutes a megabyte.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from calibrate import GATE, probe
from dataset import LEFT_OUT
from documents import read_documents

ROOT = Path(__file__).resolve().parent.parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, help="labelled JSON Lines, or a folder of them")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth case")
    args = parser.parse_args()
    docs = [d for d in read_documents(args.cases) if d.source not in LEFT_OUT][:: args.every]
    block = np.array([d.block for d in docs])
    shipped = json.loads((ROOT / "internal/detect/calibration.json").read_text())["both"][1:]

    print(f"{block.sum()} attacks, {(~block).sum()} harmless")
    for name, gate, weights in [("cascade", GATE, shipped), ("encoder alone", -100, [0, 1])]:
        with tempfile.TemporaryDirectory() as work:
            cases = probe(ROOT, Path(work), docs, gate)
        scores = np.array([(c.windows @ weights).max(initial=-30) for c in cases])
        recall = (scores[block] > np.quantile(scores[~block], 0.99)).mean()
        print(f"{name:<14} recall {recall:.1%}")


if __name__ == "__main__":
    main()
