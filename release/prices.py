"""Rebuild the built-in price table from genai-prices, with the figures that test it.

Run it as `make prices`.
"""

import csv
import json
import re
import subprocess
from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, date, datetime, time
from importlib.metadata import version
from pathlib import Path
from typing import Any

from genai_prices import Usage, calc_price, extract_usage
from genai_prices.data import providers
from genai_prices.types import ModelInfo, ModelPrice, Provider, TieredPrices

ROOT = Path(__file__).resolve().parents[1]
PRICE = ROOT / "internal" / "price"
COLUMNS = [
    "input_mtok",
    "cache_read_mtok",
    "cache_write_mtok",
    "cache_write_1h_mtok",
    "output_mtok",
    "input_audio_mtok",
    "cache_audio_read_mtok",
    "output_audio_mtok",
    "input_image_mtok",
    "output_image_mtok",
    "cache_image_read_mtok",
    "web_searches_kcount",
    "storage_searches_kcount",
]
# Google's entry also lists other makers' models, at Google's prices.
MAKERS = {"openai": "", "anthropic": "", "google": "gemini"}
# Models that genai-prices lacks, and those whose list price they share.
SAME_AS = {
    "claude-mythos-5": "claude-fable-5",
    "claude-mythos-preview": "claude-fable-5",
    "claude-mythos-5-1": "claude-fable-5-1",
    "gpt-daybreak-blue-latest": "gpt-5.6-sol",
    "gpt-daybreak-red-latest": "gpt-5.6-cyber",
    "gpt-image-2.6-flare": "gpt-image-2.5-flare",
    "gpt-image-2.6-sunburst": "gpt-image-2.5-sunburst",
}
SDKS = {
    "github.com/openai/openai-go/v3": ["shared/shared.go", "embedding.go"],
    "github.com/anthropics/anthropic-sdk-go": ["message.go"],
}
# The provider, its API flavour, and where a response keeps the model and the usage.
APIS = {
    "chat": ("openai", "chat", "model", "usage"),
    "responses": ("openai", "responses", "model", "usage"),
    "anthropic": ("anthropic", "default", "model", "usage"),
    "gemini": ("google", "default", "modelVersion", "usageMetadata"),
}
NOW = datetime.combine(datetime.now(UTC).date(), time(12), UTC)
HEADER = f"""\
# {NOW.date()}: list prices from genai-prices {version("genai-prices")}, written by make prices.
# Dollars for a million tokens, or a thousand searches. A row with no model adds to the one
# before: a service tier's prices, prices from a day on, or prices for a longer prompt.
"""


def sdk_models() -> list[str]:
    names: set[str] = set()
    for module, files in SDKS.items():
        command = ["go", "mod", "download", "-json", module]
        folder = Path(json.loads(subprocess.check_output(command, cwd=ROOT))["Dir"])
        for file in files:
            pattern = r'(?:Chat|Responses|Embedding| )Model += "([^"]+)"'
            names.update(re.findall(pattern, (folder / file).read_text()))
    return sorted(names)


def literals(clause: dict[str, Any]) -> Iterator[str]:
    for kind, value in clause.items():
        if kind in ("equals", "starts_with", "contains"):
            yield value.lower().rstrip("-@")
        elif kind == "or_":
            yield from (name for inner in value for name in literals(inner))


def names_of(provider: Provider, model: ModelInfo, official: list[str]) -> list[str]:
    names = [model.id, model.id.removesuffix("-latest"), *literals(asdict(model.match)), *official]
    # Rules also hold pieces of names, and the names of fine-tuned models.
    names = [n for n in names if provider.find_model(n) is model and not re.search(r":|ft-|-$", n)]
    names += [alias for alias, other in SAME_AS.items() if other == model.id]
    dated = r"-(20\d\d-?\d\d-?\d\d|latest)$"
    return [
        n
        for n in dict.fromkeys(names)
        if not re.search(dated, n) or re.sub(dated, "", n) not in names
    ]


def rows(prices: ModelPrice, tier: str, constraint: Any) -> Iterator[list[Any]]:
    values = [getattr(prices, column, None) for column in COLUMNS]
    if all(v is None for v in values):
        return
    start: date | str = constraint.start_date if constraint else ""
    yield [tier, start, "", *(v.base if isinstance(v, TieredPrices) else v for v in values)]
    steps = [{t.start: t.price for t in getattr(v, "tiers", ())} for v in values]
    for above in sorted({above for step in steps for above in step}):
        yield ["", "", above, *(step.get(above) for step in steps)]


def model_rows(model: ModelInfo) -> Iterator[list[Any]]:
    if isinstance(model.prices, ModelPrice):
        yield from rows(model.prices, "", None)
    else:
        for period in model.prices:
            yield from rows(period.prices, "", period.constraint)
    for variant in model.price_variants or ():
        (tier,) = variant.when.values()
        yield from rows(variant.prices, tier, variant.constraint)


def cost(usage: Usage, model: str, provider: str | None, when: Any = None) -> str:
    price = calc_price(
        usage, model, provider_id=provider, genai_request_timestamp=NOW, price_context=when
    )
    return f"{price.total_price:f}"


def shape_cost(shape: dict[str, Any]) -> str:
    if shape["api"] in APIS:
        provider, flavor, model_key, usage_key = APIS[shape["api"]]
        response = {model_key: shape["model"], usage_key: shape["usage"]}
        usage = extract_usage(response, provider_id=provider, api_flavor=flavor).usage
    else:
        usage = Usage(**{k: v for k, v in shape["usage"].items() if k != "details"})
    return cost(usage, shape["model"], None)


def model_costs(provider: str, model: ModelInfo, name: str) -> dict[str, str]:
    """What a short and a long call cost at each tier."""
    output = 700 if getattr(model.get_prices(NOW), "output_mtok", None) is not None else 0
    parts = {"cache_read_tokens": 3000, "cache_write_tokens": 1100, "output_tokens": output}
    tiers = {"": None} | {t: v.when for v in model.price_variants or () for t in v.when.values()}
    return {
        f"{name} {tier}".strip(): " ".join(
            [str(output)]
            + [
                cost(Usage(input_tokens=n, **parts), name, provider, when)
                for n in (10_000, 300_000)
            ]
        )
        for tier, when in tiers.items()
        if tier != "default"
    }


def main() -> None:
    official = sdk_models()
    table: list[list[Any]] = [["models", "tier", "from", "above", *COLUMNS]]
    costs: dict[str, str] = {}
    for provider in (p for p in providers if p.id in MAKERS):
        for model in provider.models:
            names = names_of(provider, model, official)
            by_token = getattr(model.get_prices(NOW), "input_mtok", None) is not None
            # What an open model costs depends on who runs it.
            own = model.id.startswith(MAKERS[provider.id]) and "-oss-" not in model.id
            if names and by_token and own:
                for i, row in enumerate(model_rows(model)):
                    table.append(["" if i else " ".join(names), *row])
                costs |= model_costs(provider.id, model, names[0])
    with (PRICE / "prices.csv").open("w", newline="") as file:
        file.write(HEADER)
        csv.writer(file, lineterminator="\n").writerows(table)
    shapes = map(json.loads, (PRICE / "testdata/shapes.jsonl").read_text().splitlines())
    expected = {
        "shapes": {f"{s['api']}: {s['name']}": shape_cost(s) for s in shapes},
        "models": costs,
        "official": " ".join(official),
    }
    (PRICE / "testdata/expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
