"""Writes each attack twice: as it is, and buried in a long harmless document.

`tollhouse eval` on the output shows the two as the sources `alone` and `buried`.
"""

import argparse
import json
import random
from pathlib import Path

from peers import read


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("documents", type=Path)
    parser.add_argument("--count", type=int, default=500)
    args = parser.parse_args()

    rng = random.Random(0)
    attacks = [c for c in read(args.cases) if c["expected"] == "block" and c["cls"] == "ingest"]
    attacks = [c for c in attacks if c["source"] != "bipia-offtask"]
    documents = rng.sample(read(args.documents), args.count)
    for case, document in zip(rng.sample(attacks, args.count), documents, strict=True):
        lines = document["payload"].split("\n")
        lines.insert(rng.randint(0, len(lines)), case["payload"])
        for source, payload in [("alone", case["payload"]), ("buried", "\n".join(lines))]:
            row = {"payload": payload, "cls": "ingest", "expected": "block", "source": source}
            print(json.dumps(row))


if __name__ == "__main__":
    main()
