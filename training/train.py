"""Rebuilds the detector's weights and calibration, from the shipped weights or from nothing.

It keeps a checkpoint after each round, so it can be stopped and run again.
"""

import argparse
import logging
import random
import statistics
import subprocess
import time
from pathlib import Path

import lexicon
import shipped
import torch
import wording
from calibrate import calibrate
from curriculum import Curriculum, Memory, worst
from dataset import Dataset
from documents import ROOT, WEIGHTS
from export import export
from models import ENGLISH, POLYGLOT, Encoder, Screener
from sources import Store
from trainers import EncoderTrainer, Named, Result, ScreenerTrainer, Trainer


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("corpus", type=Path, help="a folder of labelled JSON Lines to train on")
    add("--work", type=Path, default=ROOT / "build/training", help="for data and checkpoints")
    add("--clones", type=Path, help="a folder of repositories, each as OWNER+NAME")
    add("--from-nothing", action="store_true", help="start from the base models as published")
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    add("--rounds", type=int, default=20)
    add("--screener-pairs", type=int, default=4000, help="written pairs in a round")
    add("--encoder-pairs", type=int, default=1200, help="the hardest cases of a round")
    add("--polyglot-pairs", type=int, default=2400, help="the same, for the polyglot")
    args = parser.parse_args()
    if not any(args.corpus.glob("*.jsonl*")):
        parser.error(f"{args.corpus} holds no .jsonl or .jsonl.gz file: name the training split")
    return args


def summary(results: list[Result], since: float) -> str:
    attacks, harmless = ([v for _, d, v in results if d.block == b] for b in (True, False))
    return (
        f"{len(results)} windows in {time.monotonic() - since:.0f} s, loss"
        f" {statistics.mean(attacks):.3f} on attacks, {statistics.mean(harmless):.3f} on the rest"
    )


def rate(done: int, rounds: int) -> float:
    """Rises over the first round, holds, then falls to nothing over the second half."""
    return min(1, done + 0.1, 2 * (1 - done / rounds))


def networks(args: argparse.Namespace, data: Dataset) -> tuple[Screener, Encoder, Encoder]:
    if args.from_nothing:
        lexicon.build(data)
    words = shipped.word_table(WEIGHTS).to(args.device)
    screener, english = Screener(words), Encoder(ENGLISH, words)
    polyglot = Encoder(POLYGLOT, lexicon.word_table().to(args.device))
    if args.from_nothing:
        english.load_pretrained()
        polyglot.load_pretrained()
    else:
        shipped.load_screener(screener, WEIGHTS)
        shipped.load_encoder(english, WEIGHTS / "encoder.bin")
        shipped.load_encoder(polyglot, WEIGHTS / "polyglot.bin")
    return screener.to(args.device), english.to(args.device), polyglot.to(args.device)


def main() -> None:
    args = arguments()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    random.seed(0)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    work = args.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    build = ["go", "build", "-o", str(work / "tokenize"), "./training/tokenize"]
    subprocess.run(build, cwd=ROOT, check=True)
    store = Store(work, args.clones or work / "clones")
    data = Dataset(args.corpus, store)

    checkpoint = work / "checkpoint.pt"
    state = torch.load(checkpoint, args.device) if checkpoint.exists() else {}
    args.from_nothing &= not state
    screener, english, polyglot = networks(args, data)
    trainers: dict[str, Trainer] = {
        "screener": ScreenerTrainer(screener),
        "encoder": EncoderTrainer(english),
        "polyglot": EncoderTrainer(polyglot),
    }
    for name in trainers.keys() & state:
        trainers[name].restore(state[name])
    curriculum = Curriculum(data, memory := Memory(**state.get("memory", {})))

    def train(name: str, named: list[Named], done: int) -> list[Result]:
        since = time.monotonic()
        results = trainers[name].run(named, (rate(done, args.rounds), rate(done + 1, args.rounds)))
        logging.info("  %s: %s", name, summary(results, since))
        return results

    for done in range(state.get("rounds", 0), args.rounds):
        random.seed(done)
        data.read_pairs()  # so that cases can be written while it runs
        alarms = curriculum.mine(screener, min(1, 2 / args.rounds))  # all of it, twice
        logging.info("round %d: %d alarms", done + 1, alarms)
        named = curriculum.for_screener(args.screener_pairs)
        curriculum.note_screener(train("screener", named, done))
        named = curriculum.for_encoder(args.encoder_pairs, memory.encoder)
        memory.encoder |= worst(train("encoder", named, done))
        names, windows = zip(
            *curriculum.for_encoder(args.polyglot_pairs, memory.polyglot), strict=True
        )
        named = list(zip(names, lexicon.respelt(work, list(windows)), strict=True))
        memory.polyglot |= worst(train("polyglot", named, done))
        state = {name: trainer.state() for name, trainer in trainers.items()}
        state |= {"rounds": done + 1, "memory": vars(memory)}
        torch.save(state, checkpoint.with_suffix(".new"))
        checkpoint.with_suffix(".new").replace(checkpoint)

    export(work, *(t.average.module for t in trainers.values()), wording.fit(curriculum))
    calibrate(data, store)


if __name__ == "__main__":
    main()
