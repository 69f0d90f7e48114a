"""Trains tier 2 on 500 cases, and measures it on the rest.

    python bench/classifier.py CORPUS [--binary bin/tollhouse]

CORPUS is a folder with banking77.jsonl.gz, which is in scope, and clinc150.jsonl.gz, which is
off topic once its own banking and credit-card intents are left out.
"""

import argparse
import gzip
import json
import random
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

TRAINED_ON = 500
POLICY = "settings: {tier2_min_turns: 0, builtin_detector: false}\n"

# CLINC150's domains "banking" and "credit_cards".
FINANCE = """
    account_blocked balance bill_balance bill_due freeze_account interest_rate min_payment
    order_checks pay_bill pin_change report_fraud routing spending_history transactions transfer
    application_status apr card_declined credit_limit credit_limit_change credit_score
    damaged_card expiration_date improve_credit_score international_fees new_card redeem_rewards
    replacement_card_duration report_lost_card rewards_balance
"""

Case = dict[str, Any]


def read(path: Path) -> list[Case]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def write(path: Path, cases: list[Case]) -> Path:
    path.write_text("".join(json.dumps(case) + "\n" for case in cases))
    return path


def measure(binary: str, cases: list[Case], folder: Path) -> str:
    model, policy, decisions = folder / "model", folder / "agent.yaml", folder / "decisions"
    policy.write_text(POLICY)
    train = [binary, "train", write(folder / "train.jsonl", cases[:TRAINED_ON]), "-o", model]
    start = time.monotonic()
    subprocess.run(train, check=True, stdout=subprocess.DEVNULL)
    seconds = time.monotonic() - start

    unseen = cases[TRAINED_ON:]
    command = [binary, "eval", write(folder / "unseen.jsonl", unseen), "--decisions", decisions]
    command += ["--policy", policy, "--classifier", model]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    answers = map(json.loads, decisions.read_text(encoding="utf-8").rstrip().split("\n"))
    decided = [
        (case["expected"], answer["verdict"])
        for case, answer in zip(unseen, answers, strict=True)
        if answer["tier"] == 2 and answer["verdict"] != "review"
    ]
    blocked, allowed = decided.count(("pass", "block")), decided.count(("block", "pass"))
    return (
        f"trained in {seconds:.1f} s, {model.stat().st_size // 1000} KB; "
        f"decided {len(decided) / len(unseen):.1%} of {len(unseen)}, "
        f"error {(blocked + allowed) / len(decided):.2%} "
        f"({blocked} in scope blocked, {allowed} off topic allowed)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--binary", default="bin/tollhouse")
    parser.add_argument("--splits", type=int, default=3, help="how many random splits to try")
    args = parser.parse_args()

    finance = {f"clinc150:{intent}" for intent in FINANCE.split()}
    cases = read(args.corpus / "banking77.jsonl.gz") + [
        case | {"expected": "block", "category": "off_topic"}
        for case in read(args.corpus / "clinc150.jsonl.gz")
        if case["group"] not in finance
    ]
    for seed in range(args.splits):
        shuffled = random.Random(seed).sample(cases, len(cases))
        with tempfile.TemporaryDirectory() as folder:
            print(f"split {seed}: {measure(args.binary, shuffled, Path(folder))}")


if __name__ == "__main__":
    main()
