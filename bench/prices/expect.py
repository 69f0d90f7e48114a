"""Write what genai-prices charges for the usage shapes and for each built-in model.

uv run --with genai-prices python bench/prices/expect.py
go test ./internal/price
"""

import csv
import json
import re
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from genai_prices import Usage, calc_price, extract_usage

PRICE = Path(__file__).resolve().parents[2] / "internal" / "price"
# The provider, its API flavour, and where a response keeps the model and the usage.
APIS = {
    "chat": ("openai", "chat", "model", "usage"),
    "responses": ("openai", "responses", "model", "usage"),
    "anthropic": ("anthropic", "default", "model", "usage"),
    "gemini": ("google", "default", "modelVersion", "usageMetadata"),
}


def shape_cost(shape: dict[str, Any], at: datetime) -> str:
    if shape["api"] in APIS:
        provider, flavor, model_key, usage_key = APIS[shape["api"]]
        response = {model_key: shape["model"], usage_key: shape["usage"]}
        usage = extract_usage(response, provider_id=provider, api_flavor=flavor).usage
    else:
        usage = Usage(**{k: v for k, v in shape["usage"].items() if k != "details"})
    return cost(usage, shape["model"], at)


def cost(usage: Usage, model: str, at: datetime) -> str:
    provider = {"claude": "anthropic", "gemini": "google"}.get(model.split("-")[0], "openai")
    price = calc_price(usage, model, provider_id=provider, genai_request_timestamp=at)
    return f"{price.total_price:f}"


def main() -> None:
    date = re.findall(r'const Date = "(.*)"', (PRICE / "table.go").read_text())[0]
    at = datetime.fromisoformat(date + "T12:00:00+00:00")
    shapes = map(json.loads, (PRICE / "testdata/shapes.jsonl").read_text().splitlines())
    lines = (PRICE / "prices.csv").read_text().splitlines()
    rows = csv.DictReader(line for line in lines if not line.startswith("#"))
    models = {}
    for model in (name for row in rows for name in row["models"].split()):
        output = 0 if "embedding" in model else 700
        # The package knows these two only by a longer name.
        name = model + "-latest" if model in ("chatgpt-4o", "claude-3-opus") else model
        models[model] = " ".join(
            cost(
                Usage(
                    input_tokens=n,
                    cache_read_tokens=3000,
                    cache_write_tokens=1100,
                    output_tokens=output,
                ),
                name,
                at,
            )
            for n in (10_000, 300_000)
        )
    expected = {
        "genai_prices": version("genai-prices"),
        "shapes": {f"{s['api']}: {s['name']}": shape_cost(s, at) for s in shapes},
        "models": models,
    }
    (PRICE / "testdata/expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
