"""Rebuilds the detector's weights and calibration from a corpus folder.

Each stage leaves its result in the work folder and is skipped when that exists,
and the encoder resumes from its last round, so the command can be stopped and rerun.
"""

import argparse
import logging
import random
import subprocess
from pathlib import Path

import harmless
import torch
import train_screener
import vocabulary
from calibrate import calibrate
from dataset import Dataset
from export import export
from models import Screener, word_table
from train_encoder import Trainer, mine

ROOT = Path(__file__).resolve().parent.parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder of labelled JSON Lines to train on")
    parser.add_argument("--work", type=Path, default=ROOT / "build/training")
    parser.add_argument("--epochs", type=int, default=24, help="of the screener")
    parser.add_argument("--rounds", type=int, default=36, help="of the encoder")
    parser.add_argument("--pairs", type=int, default=1000, help="written pairs in a round")
    args = parser.parse_args()
    if not any(args.corpus.glob("*.jsonl*")):
        parser.error(f"{args.corpus} holds no .jsonl or .jsonl.gz file: name the training split")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    random.seed(0)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)

    work = args.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    build = ["go", "build", "-o", str(work / "tokenize"), "./training/tokenize"]
    subprocess.run(build, cwd=ROOT, check=True)
    if not (work / "long.jsonl").exists():
        harmless.build(work)
    if not (work / "vocabulary.txt").exists():
        vocabulary.build(work)
    data = Dataset(args.corpus, work, seed=0)

    screener = Screener(word_table(work))
    if not (work / "screener.pt").exists():
        train_screener.train(screener, data, args.epochs)
        torch.save(screener.state_dict(), work / "screener.pt")
    screener.load_state_dict(torch.load(work / "screener.pt"))

    trainer = Trainer(data)
    false_alarms = mine(screener, data) if trainer.rounds < args.rounds else []
    while trainer.rounds < args.rounds:
        # The rate holds, then falls to nothing over the last two fifths.
        start, end = (min(1, 2.5 * (1 - (trainer.rounds + n) / args.rounds)) for n in (0, 1))
        trainer.run_round(false_alarms, args.pairs, (start, end))

    export(work, screener, trainer.average.module, ROOT / "internal/detect/model")
    calibrate(ROOT, data)


if __name__ == "__main__":
    main()
