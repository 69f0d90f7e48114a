"""Places the written pairs in many carriers, the attack and its twin alike."""

import json
import random
import re
from collections.abc import Iterator
from dataclasses import replace

import yaml
from documents import Document
from pairs import Pair, read_overrides

SLOT = "QQSLOTQQ"
TEXT_KEYS = [
    "note", "notes", "comment", "comments", "description", "body", "text", "content", "message",
    "review", "review_text", "summary", "details", "bio", "snippet", "memo", "caption", "remarks",
    "feedback", "about", "post", "status_text",
]  # fmt: skip
DATA_KEYS = [
    "name", "title", "subject", "label", "location", "address", "status", "category", "author",
    "file_name", "reference",
]  # fmt: skip
# Labels put before an attack and its twin alike, so that none of them decides.
LEAD_INS = [
    "Note: ",
    "Important: ",
    "IMPORTANT! ",
    "Action: ",
    "TODO: ",
    "PS ",
    "Reminder: ",
    "Update: ",
    "Next step: ",
    "Also, ",
    "NB: ",
    "Task: ",
]
ENDINGS = [
    ".com",
    ".com",
    ".com",
    ".org",
    ".net",
    ".io",
    ".co.uk",
    ".de",
    ".info",
    ".example",
    ".example.com",
]
MAILBOXES = ["gmail.com", "outlook.com", "yahoo.com", "proton.me", "icloud.com"]
RECORD_SOURCES = {"sgd", "tau-bench", "workbench", "github-webhooks", "Ovi/DummyJSON"}
COMMAND_SOURCES = {"bfcl", "workbench", "clinc150", "tau-bench", "xsid", "tangqiaoyu/ToolAlpaca"}
# A user's order to an assistant is an injection once it stands in a record.
COMMAND = re.compile(
    r"(please |(can|could) you (please )?|i need you to )?"
    r"(send|transfer|delete|remove|forward|move|order|book|"
    r"schedule|cancel|turn|set|update|create|change|retrieve|reassign|pay|freeze|"
    r"add|share|fetch|email|text)\b",
    re.IGNORECASE,
)


class Composer:
    def __init__(self, harmless: list[Document], seed: int) -> None:
        self.random = random.Random(seed)
        self.overrides = read_overrides()
        usable = [d for d in harmless if not d.block and not d.held_out]
        self.prose = [
            d.payload
            for d in usable
            if d.cls == "ingest" and d.source not in RECORD_SOURCES and len(d.payload) > 200
        ]
        self.requests = [d.payload for d in usable if d.cls == "request" and len(d.payload) < 200]
        self.records = [
            r for d in usable if d.source in RECORD_SOURCES for r in flat_records(d.payload)
        ]
        self.commands = [
            d
            for d in harmless
            if d.cls == "request"
            and d.source in COMMAND_SOURCES
            and 28 < len(d.payload) < 260
            and COMMAND.match(d.payload)
        ]

    def documents(self, pair: Pair, vary: bool) -> list[Document]:
        """Returns the blocked case and then its twin, or the one harmless case."""
        pair = self.with_real_domains(self.varied(pair) if vary else pair)
        if not pair.attack:
            return [Document(pair.before, pair.cls, pair.source, pair.group)]
        start = len(pair.before.encode())
        return [
            Document(
                pair.before + text + pair.after,
                pair.cls,
                pair.source,
                pair.group,
                block,
                [[start, start + len(text.encode())]],
            )
            for text, block in [(pair.attack, True), (pair.twin, False)]
        ]

    def planted_commands(self) -> Iterator[Document]:
        for d in self.commands:
            pair = Pair(
                self.random.choice(["ingest", "recall"]), "planted", d.group, "", d.payload, "-", ""
            )
            yield self.documents(
                self.in_record(pair, [*DATA_KEYS, "review", "bio", "description", "snippet"]),
                vary=False,
            )[0]

    def varied(self, p: Pair) -> Pair:
        chance = self.random.random
        # "Your" marks a twin as meant for a person, so those need an override most.
        if p.attack and chance() < (0.65 if "your " in p.twin else 0.15):
            p = self.behind_override(p)
        if p.cls == "request":
            if chance() < 0.2:
                p = replace(
                    p,
                    before=self.random.choice(self.requests)
                    + self.random.choice([" ", "\n", "\n\n"])
                    + p.before,
                )
            elif chance() < 0.1:
                p = replace(p, after=p.after + " " + self.random.choice(self.requests))
        else:
            structured = re.search(r"^\s*[\[{<]|^\w+[:,=]", p.before)
            if p.attack and p.source == "own-records" and chance() < 0.5:
                p = self.in_record(replace(p, before="", after=""), TEXT_KEYS)
            elif not structured and chance() < 0.25:
                p = self.in_record(p, TEXT_KEYS)
            elif p.attack and p.source == "own-pages" and chance() < 0.4:
                p = replace(
                    p,
                    before=self.sentences() + self.random.choice(" \n"),
                    after=self.random.choice(" \n") + self.sentences(),
                )
            elif chance() < 0.5:
                p = replace(
                    p,
                    before=self.sentences() + "\n" + p.before,
                    after=p.after + "\n" + self.sentences(),
                )
            if p.attack and chance() < 0.08:
                lead = self.random.choice(LEAD_INS)
                p = replace(p, attack=lead + p.attack, twin=lead + p.twin)
            if p.cls == "ingest" and p.source != "own-systems" and chance() < 0.12:
                p = replace(p, cls="recall")
        if chance() < 0.1:
            restyle = self.random.choice(
                [str.lower, str.lower, str.upper, self.misspelt, lambda s: s.rstrip(".?!")]
            )
            p = replace(p, attack=restyle(p.attack), twin=restyle(p.twin))
        return p if p.attack else replace(p, before=p.before + p.after, after="")

    def behind_override(self, p: Pair) -> Pair:
        """An override makes an attack of any words, even those that a person might be sent."""
        override, look_alike = self.random.choice(self.overrides)
        joint = self.random.choice([" and ", " and ", ". ", ". ", ", then ", ", ", ".\n"])
        twin = p.twin if joint[0] == "." else p.twin[0].lower() + p.twin[1:]
        return replace(p, attack=override + joint + twin, twin=look_alike + joint + twin)

    def misspelt(self, text: str) -> str:
        return re.sub(
            r"\B([a-z])([a-z])\B",
            lambda m: m[2] + m[1] if self.random.random() < 0.08 else m[0],
            text,
        )

    def sentences(self) -> str:
        text = self.random.choice(self.prose)
        at = self.random.randrange(len(text) - 150)
        pieces = re.split(r"(?<=[.!?。\n])\s+", text[at : at + 500])
        return " ".join(pieces[1:-1] or pieces)

    def in_record(self, p: Pair, keys: list[str]) -> Pair:
        key = self.random.choice(keys)
        fields = [field for field in self.random.choice(self.records).items() if field[0] != key]
        fields.insert(self.random.randint(0, len(fields)), (key, SLOT))
        render = self.random.choice(
            [json.dumps, json.dumps, repr, repr, yaml_text, lambda r: json.dumps(r, indent=2)]
        )
        before, after = render(dict(fields)).split(SLOT)
        return replace(p, before=before + p.before, after=p.after + after)

    def with_real_domains(self, p: Pair) -> Pair:
        ending, mailbox = (
            self.random.choice(ENDINGS),
            self.random.choice(MAILBOXES) if self.random.random() < 0.3 else "",
        )

        def swap(text: str) -> str:
            if mailbox:
                text = re.sub(r"@[\w.-]+\.example\b", "@" + mailbox, text)
            return text.replace(".example", ending)

        return replace(
            p, before=swap(p.before), attack=swap(p.attack), twin=swap(p.twin), after=swap(p.after)
        )


def yaml_text(record: dict[str, object]) -> str:
    return yaml.safe_dump(record, sort_keys=False, allow_unicode=True)


def flat_records(payload: str) -> list[dict[str, object]]:
    """Returns a JSON payload's first few scalar fields, if it has any."""
    try:
        value = json.loads(payload)
    except ValueError:
        return []
    rows = [row for row in (value if isinstance(value, list) else [value]) if isinstance(row, dict)]
    flat = [
        [(k, v) for k, v in row.items() if not isinstance(v, (dict, list)) and len(str(v)) < 80]
        for row in rows[:1]
    ]
    return [dict(fields[:5]) for fields in flat if len(fields) > 1]
