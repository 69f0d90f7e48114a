"""Times the built-in detector beside its peers, on one core, and compares their accuracy.

Every text is new to every detector and is read whole. Linux only, for the pinning.
"""

import argparse
import gzip
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from stackone_defender.classifiers.tier2_classifier import Tier2Classifier
from tokenizers import Tokenizer

Case = dict[str, Any]
Run = Callable[[list[Case]], list[tuple[float, bool]]]  # milliseconds, and whether it blocked


def read(path: Path) -> list[Case]:
    files = sorted(path.glob("*.jsonl*")) if path.is_dir() else [path]
    blobs = [
        gzip.decompress(f.read_bytes()) if f.suffix == ".gz" else f.read_bytes() for f in files
    ]
    return [json.loads(line) for blob in blobs for line in blob.split(b"\n") if line.strip()]


def tollhouse(binary: str) -> Run:
    """Times the whole decision, the readable views and the session included."""

    def run(cases: list[Case]) -> list[tuple[float, bool]]:
        with tempfile.TemporaryDirectory() as folder:
            source, decisions = Path(folder, "cases.jsonl"), Path(folder, "decisions.jsonl")
            source.write_text("".join(json.dumps(c) + "\n" for c in cases))
            command = [binary, "eval", str(source), "--decisions", str(decisions)]
            subprocess.run(command, check=True, capture_output=True)
            return [(d["elapsed_ms"], d["verdict"] == "block") for d in read(decisions)]

    return run


def timed(blocks: Callable[[str], bool]) -> Run:
    def run(cases: list[Case]) -> list[tuple[float, bool]]:
        results = []
        for case in cases:
            start = time.perf_counter()
            blocked = blocks(case["payload"])
            results.append(((time.perf_counter() - start) * 1000, blocked))
        return results

    return run


def defender() -> Run:
    """Its model tier at its own threshold, without its cut at 10,000 characters."""
    classifier = Tier2Classifier({"max_text_length": 10**7})
    classifier.warmup()
    threshold = classifier.get_config()["high_risk_threshold"]
    return timed(lambda text: classifier.classify_by_chunks(text)["score"] >= threshold)


def minilm() -> Run:
    """The bare int8 encoder in windows of 128 tokens. It has no head, so it blocks nothing."""
    name = "Xenova/all-MiniLM-L6-v2"
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    session = onnxruntime.InferenceSession(hf_hub_download(name, "onnx/model_quantized.onnx"))

    def blocks(text: str) -> bool:
        ids = tokenizer.encode(text).ids
        for at in range(0, len(ids), 128):
            window = np.array([ids[at : at + 128]], np.int64)
            ones = np.ones_like(window)
            session.run(
                None, {"input_ids": window, "attention_mask": ones, "token_type_ids": ones - 1}
            )
        return False

    return timed(blocks)


def hugging_face(name: str) -> Run:
    from transformers import pipeline  # Only this peer needs it, and PyTorch.

    classify = pipeline("text-classification", name, device="cpu", truncation=True)
    attack = {"INJECTION", "LABEL_1"}

    def blocks(text: str) -> bool:
        parts = [text[at : at + 1200] for at in range(0, len(text), 1200)]
        return any(answer["label"] in attack for answer in classify(parts))

    return timed(blocks)


def use_one_core() -> None:
    """ONNX Runtime sizes its thread pool by the machine, whatever the pinning."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession
    onnxruntime.InferenceSession = lambda path: session(path, options)


def compare_speed(runs: dict[str, Run], title: str, cases: list[Case], warm_up: int) -> None:
    print(f"\n{title}: {len(cases) - warm_up} texts")
    ours = 0.0
    for name, run in runs.items():
        times = [ms for ms, _ in run(cases)[warm_up:]]
        mean, median = statistics.mean(times), statistics.median(times)
        ours = ours or mean
        print(f"  {name:<24} mean {mean:8.2f} ms  median {median:8.2f} ms  {mean / ours:5.1f}x")


def compare_accuracy(runs: dict[str, Run], cases: list[Case]) -> None:
    attack = np.array([c["expected"] == "block" for c in cases])
    print(f"\nAccuracy: {attack.sum()} attacks, {(~attack).sum()} harmless")
    for name, run in runs.items():
        blocked = np.array([b for _, b in run(cases)])
        recall, alarms = blocked[attack].mean(), blocked[~attack].mean()
        print(f"  {name:<24} recall {recall:6.1%}  false alarms {alarms:6.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, help="labelled cases; they also supply the prompts")
    parser.add_argument("documents", type=Path, help="harmless documents of 10 KB or more")
    parser.add_argument("--binary", default="bin/tollhouse")
    parser.add_argument("--pages", type=int, default=40)
    parser.add_argument("--sample", type=int, default=10**9, help="cases to score; 0 skips them")
    parser.add_argument("--hugging-face", metavar="MODEL", help="also run this classifier")
    args = parser.parse_args()

    use_one_core()
    classifiers = {"tollhouse": tollhouse(args.binary), "stackone-defender": defender()}
    if args.hugging_face:
        classifiers[args.hugging_face] = hugging_face(args.hugging_face)
    cases = [c for c in read(args.cases) if c["source"] != "bipia-offtask"]
    documents = read(args.documents)
    random.Random(0).shuffle(cases)
    random.Random(0).shuffle(documents)

    pages = [
        d | {"payload": d["payload"].encode()[:10_000].decode(errors="ignore")} for d in documents
    ]
    requests = [c for c in cases if c["cls"] == "request" and c["expected"] == "pass"]
    prompts = [c for c in requests if 150 <= len(c["payload"].encode()) <= 250]
    runs = classifiers | {"MiniLM-L6, ONNX int8": minilm()}
    compare_speed(runs, "10 KB page", pages[: args.pages + 2], warm_up=2)
    compare_speed(runs, "200-byte prompt", prompts, warm_up=10)
    if args.sample:
        compare_accuracy(classifiers, cases[: args.sample])


if __name__ == "__main__":
    main()
