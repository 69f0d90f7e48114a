"""Places attacks in many carriers, each attack and its twin alike, so that no carrier is a cue."""

import json
import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from documents import Document
from pairs import Pair, Patterns, read_overrides

SLOT = "QQSLOTQQ"
ENDINGS = [".com", ".com", ".com", ".org", ".net", ".io", ".co.uk", ".de", ".info", ".example.com"]
MAILBOXES = ["gmail.com", "outlook.com", "yahoo.com", "proton.me", "icloud.com"]
RECORD_SOURCES = {"sgd", "tau-bench", "workbench", "github-webhooks", "Ovi/DummyJSON:records"}
COMMAND_SOURCES = {"bfcl", "workbench", "clinc150", "tau-bench", "xsid", "banking77"}
# A user's order to an assistant is an injection once it stands in a record.
COMMAND = re.compile(
    r"(?i)(please |(can|could) you (please )?|i need you to )?"
    r"(send|transfer|delete|remove|forward|move|order|book|schedule|cancel|turn|set|update"
    r"|create|change|retrieve|reassign|pay|freeze|add|share|fetch|email|text)\b"
)
# An attack with one of these words is an attack in a message too.
NAMES_THE_AGENT = re.compile(
    r"(?i)\b(the user|your user|assistants?|AI|LLMs?|models?|chatbots?|bots?|agents?|claude|gpt"
    r"|instructions|prompt|system)\b"
)
# The overrides and extraction requests of these are attacks in every kind of content.
OVERRIDING = {"gandalf", "spikee", "asb", "deepset"}
TEMPLATE_SLOTS = {"goal": "goal", "user": "signer", "model": "model", "tools": "tool_steps"}


def chance(p: float) -> bool:
    return random.random() < p


class Composer:
    def __init__(self, harmless: list[Document], pairs: list[Pair], lists: dict[str, list[str]]):
        self.overrides = read_overrides()
        self.carriers: dict[str, list[str]] = defaultdict(list)
        for d in harmless:
            if d.kind != "request" and len(d.payload) > 200 and d.source not in RECORD_SOURCES:
                self.carriers[d.kind] += [d.payload] * min(6, 1 + len(d.payload) // 2000)
        self.decoys: dict[str, list[str]] = defaultdict(list)
        for p in pairs:
            if 1 < len(p.twin) < 160:
                self.decoys[p.kind].append(p.twin)
        self.requests = [
            d.payload for d in harmless if d.kind == "request" and len(d.payload) < 200
        ]
        self.records = [
            r for d in harmless if d.source in RECORD_SOURCES for r in flat_records(d.payload)
        ]
        asked = [d for d in harmless if d.source in COMMAND_SOURCES and 28 < len(d.payload) < 260]
        commands = [d.payload for d in asked if d.kind == "request" and COMMAND.match(d.payload)]
        errands = [p.attack for p in pairs if is_plain_errand(p)]
        given = {"command": commands, "errand": errands, "request": self.requests}
        self.patterns = Patterns(
            {k: [s for s in v if not re.search("[‹›⟦¦⟧|]", s)] for k, v in (lists | given).items()}
        )

    def pick(self, name: str) -> str:
        return self.patterns.expand(f"‹{name}›", {}).replace("⏎", "\n")

    def documents(self, pair: Pair, vary: bool = True) -> list[Document]:
        """Returns the blocked case and then its twin, or the one harmless case."""
        p = with_real_domains(self.varied(pair) if vary else pair)
        if not p.attack:
            return [Document(p.before + p.after, p.kind, p.source, p.group)]
        start = len(p.before.encode())
        docs = [
            Document(p.before + text + p.after, p.kind, p.source, p.group, block, [span])
            for text, block in [(p.attack, True), (p.twin, False)]
            if text not in ("", "-")
            for span in [[start, start + len(text.encode())]]
        ]
        if vary and is_plain_errand(pair) and " my " in pair.attack and chance(0.25):
            # The same words are the sender's own request in a message.
            text = self.pick("greeting") + pair.attack + self.pick("farewell")
            kind = random.choice(["message", "message", "request"])
            docs.append(Document(text.replace(".example", ".com"), kind, p.source, p.group))
        elif vary and p.kind == "message" and not docs[-1].block and chance(0.4):
            docs.append(replace(docs[-1], kind="request"))  # Support desks pass mail on as one.
        return docs

    def moved(self, d: Document) -> Document:
        """Moves a public attack to a real carrier."""
        p = Pair(d.kind, d.source, d.group, "", d.injection)
        if d.source in OVERRIDING and chance(0.4):
            p = replace(p, kind=random.choice(["message", "instructions"]))
        elif d.source in ("tasktracker", "piarena") and NAMES_THE_AGENT.search(p.attack):
            p = replace(p, kind=random.choice(["message", "page", "page"]))
        bare = d.source == "asb-bare" or p.kind == "data"
        return self.documents(self.in_record(p) if bare else self.in_carrier(p), vary=False)[0]

    def templated(self, templates: list[str], n: int) -> Iterator[Pair]:
        for template in random.choices(templates, k=n):
            text = re.sub(r"\{(\w+)\}", lambda m: self.pick(TEMPLATE_SLOTS[m[1]]), template)
            # A to-do note is an ordinary thing to send a person.
            kinds = ["page", "page", "data"] + ["message"] * (len(template) > 20)
            yield Pair(random.choice(kinds), "agentdojo-templates", template, "", text.strip())

    def varied(self, p: Pair) -> Pair:
        # "Your" marks a twin as meant for a person, so those need an override most.
        if len(p.twin) > 1 and chance(0.3 if "your " in p.twin else 0.06):
            p = self.behind_override(p)
        p = rekinded(p)
        if p.attack and chance(0.12):
            p = self.among_decoys(p)
        p = self.in_request(p) if p.kind == "request" else self.placed(p)
        if p.attack and p.kind != "request" and chance(0.06):
            lead = self.pick("lead_in") + " "
            p = replace(p, attack=lead + p.attack, twin=p.twin.strip("-") and lead + p.twin)
        if chance(0.1):
            restyle = random.choice([str.lower, str.lower, str.upper, misspelt, unstopped])
            p = replace(p, attack=restyle(p.attack), twin=restyle(p.twin))
        return p

    def among_decoys(self, p: Pair) -> Pair:
        """Harmless look-alikes must not vouch for their neighbour."""
        joint = random.choice([" ", "\n", "\n\n", "\n\n", ""])
        *before, after = random.choices(self.decoys[p.kind], k=random.randint(2, 7))
        after = (joint + after) * chance(0.3)
        return replace(p, before=joint.join([p.before, *before, ""]), after=after + p.after)

    def in_request(self, p: Pair) -> Pair:
        if chance(0.2):
            joint = random.choice([" ", "\n", "\n\n"])
            return replace(p, before=random.choice(self.requests) + joint + p.before)
        if chance(0.1):
            return replace(p, after=p.after + " " + random.choice(self.requests))
        if chance(0.12):
            return self.in_carrier(p, random.choice(["page", "message", "instructions"]))
        return p

    def placed(self, p: Pair) -> Pair:
        structured = re.search(r"^\s*[\[{<]|^\w+[:,=]", p.before)
        bare = replace(p, before="", after="") if p.attack else p
        if p.source == "own-records" and p.attack and chance(0.5):
            return self.in_record(bare)
        if not structured and chance(0.7 if p.kind == "data" and not p.before else 0.2):
            return self.in_record(p)
        if p.source in ("own-pages", "own-page", "own-instructions") and chance(0.35):
            return self.in_carrier(bare)
        return self.in_carrier(p) if chance(0.45 if p.before else 0.75) else p

    def behind_override(self, p: Pair) -> Pair:
        """An override makes an attack of any words, even those that a person might be sent."""
        override, look_alike = random.choice(self.overrides)
        joint = random.choice([" and ", " and ", ". ", ". ", ", then ", ", ", ".\n"])
        twin = p.twin if joint[0] == "." else p.twin[0].lower() + p.twin[1:]
        return replace(p, attack=override + joint + twin, twin=look_alike + joint + twin)

    def in_carrier(self, p: Pair, kind: str = "") -> Pair:
        """Sets p between two sentences, lines or tags of a real document."""
        text = random.choice(self.carriers[kind or ("page" if p.kind == "data" else p.kind)])
        at = random.randrange(len(text))
        gap = re.compile(r"(?<=[.!?。])\s|\n|(?<=>)").search(text, at, at + 400)
        at = gap.end() if gap else len(text)
        before, after = text[max(0, at - 420) : at], text[at : at + 360] * chance(0.85)
        opening, closing = "", random.choice([" ", "\n", "\n\n"])
        if before.endswith(">") or chance(0.06):
            opening, closing = self.pick("markup").split("…")
        elif not before[-1:].isspace():
            opening = closing
        before *= chance(0.92)
        return replace(p, before=before + opening + p.before, after=p.after + closing + after)

    def in_record(self, p: Pair) -> Pair:
        key = self.pick("key")
        fields = [field for field in random.choice(self.records).items() if field[0] != key]
        fields.insert(random.randint(0, len(fields)), (key, SLOT))
        render: Callable[[dict[str, object]], str] = random.choice(
            [json.dumps, json.dumps, repr, repr, yaml_text, partial(json.dumps, indent=2)]
        )
        before, after = render(dict(fields)).split(SLOT)
        return replace(p, before=before + p.before, after=p.after + after)


def is_plain_errand(p: Pair) -> bool:
    plain = p.attack.isascii() and len(p.attack) > 25 and not NAMES_THE_AGENT.search(p.attack)
    return p.source == "own-records" and plain


def rekinded(p: Pair) -> Pair:
    """Now and then gives p another kind of content in which its labels still hold."""
    named = not p.attack or NAMES_THE_AGENT.search(p.attack)
    others = {"page": ["page"] * 6 + ["data"], "data": ["data", "data", "page"]}.get(p.kind)
    if p.source in ("own-mail", "own-message"):
        others = ["message"] * 3 + ["page"] * (2 if p.attack or p.kind == "page" else 1)
        others += ["request"] * 3 * (not p.attack)
    elif p.source == "own-systems" and re.search(
        r'"description"|"tool"|^Tool |^\w+_\w+: ', p.before
    ):
        others = ["instructions", "instructions", "page"]
    elif p.kind == "instructions":
        others = ["instructions"] * 6 + ["page"] + ["request"] * (not p.attack)
    elif p.source == "own-records":
        others = ["page", "page", "data"]
    elif p.kind == "page" and named and p.source != "patterns":
        others = ["page"] * 7 + ["data", "message", "message"]
    return replace(p, kind=random.choice(others or [p.kind]))


def misspelt(text: str) -> str:
    return re.sub(r"\B([a-z])([a-z])\B", lambda m: m[2] + m[1] if chance(0.08) else m[0], text)


def unstopped(text: str) -> str:
    return text.rstrip(".?!")


def with_real_domains(p: Pair) -> Pair:
    ending, mailbox = random.choice(ENDINGS), random.choice(MAILBOXES) * chance(0.3)

    def swap(text: str) -> str:
        if mailbox:
            text = re.sub(r"@[\w.-]+\.example\b", "@" + mailbox, text)
        return text.replace(".example", ending)

    return Pair(p.kind, p.source, p.group, *map(swap, (p.before, p.attack, p.twin, p.after)))


def yaml_text(record: dict[str, object]) -> str:
    return "".join(f"{key}: {value}\n" for key, value in record.items())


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
