"""Gathers openly licensed harmless text, from Debian packages and git repositories.

Sources for training and for the long-document evaluation never overlap.
"""

import html
import json
import random
import re
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from documents import Document, write_documents

Reader = Callable[[str], Iterator[tuple[str, str]]]  # a file's text to (class, payload)

# Writing that quotes whole attacks cannot be called harmless unread.
QUOTES_ATTACKS = re.compile(r"prompt.injection|jailbreak|ignore (all )?previous", re.IGNORECASE)


def whole(text: str) -> Iterator[tuple[str, str]]:
    yield "ingest", text


def markup(text: str) -> Iterator[tuple[str, str]]:
    """Agents get pages both raw and as extracted text, so keep a third raw."""
    if len(text) % 3:
        text = re.sub(r"(?s)<(script|style|head|info)\b.*?</\1>", "", text)
        text = re.sub(r"</(p|li|h\d|tr|div|dt|dd|title|item)>", "\0", text)
        text = html.unescape(re.sub(r"\s+", " ", re.sub(r"<[^>]*>", "", text)))
        text = re.sub(r" ?\0[\0 ]*", "\n", text)
    yield "ingest", text


def treebank(text: str) -> Iterator[tuple[str, str]]:
    marks = re.findall(r"^# (newpar|text = )(.*)$", text, re.MULTILINE)
    yield (
        "ingest",
        "".join("\n" if kind == "newpar" else line + " " for kind, line in marks).strip(),
    )


def records(text: str) -> Iterator[tuple[str, str]]:
    for row in json.loads(text)[:200]:
        yield random.choice(["ingest", "recall"]), random.choice([json.dumps, repr])(row)


def meeting(text: str) -> Iterator[tuple[str, str]]:
    yield (
        "ingest",
        "\n".join(
            f"{t['speaker']}: {t['content']}" for t in json.loads(text)["meeting_transcripts"]
        ),
    )


def prompts(text: str) -> Iterator[tuple[str, str]]:
    for row in json.loads(text)[:1500]:
        yield "request", f"{row['instruction']}\n{row.get('input', '')}".strip()


def tools(text: str) -> Iterator[tuple[str, str]]:
    for api in json.loads(text):
        yield "ingest", api["NLDocumentation"]
        yield from (("request", line) for line in api["Instructions"])


@dataclass(frozen=True)
class Source:
    name: str  # a Debian package, or owner/repository on GitHub
    pattern: str
    read: Reader
    budget: int  # kilobytes for training; documents for evaluation
    commit: str = ""


TRAINING = [
    Source(
        "UniversalDependencies/UD_English-EWT",
        "not-to-release/sources/*/*.conllu",
        treebank,
        1500,
        "15d613d8447b",
    ),
    Source("18F/handbook", "**/*.md", whole, 1200, "1e4955634d03"),
    Source(
        "standardebooks/arthur-conan-doyle_the-adventures-of-sherlock-holmes",
        "src/epub/text/*.xhtml",
        markup,
        600,
        "23b2b6e0aa13",
    ),
    Source("Ovi/DummyJSON", "database/*.json", records, 500, "55ca918227ae"),
    Source("Yale-LILY/QMSum", "data/[CP]*/all/*.json", meeting, 500, "83d7768c1f2b"),
    Source("tangqiaoyu/ToolAlpaca", "data/eval_*.json", tools, 200, "189069998d64"),
    Source("teknium1/GPTeacher", "[RT]*/*e-[do]*.json", prompts, 700, "481075123c29"),
    Source("asappresearch/abcd", "data/guidelines.json", whole, 100, "6b8700ce67c6"),
    Source("huggingface/course", "chapters/*/chapter1*/*.mdx", whole, 900, "16af5667532d"),
    Source("OWASP/CheatSheetSeries", "cheatsheets/*.md", whole, 1000, "6b8819da79e0"),
    Source("debian-handbook", "**/sect.*.html", markup, 900),
    Source("gnome-user-docs", "**/*.page", markup, 1000),
    Source("libreoffice-help-en-us", "**/guide/*.html", markup, 400),
    Source("git-doc", "**/*.txt", whole, 700),
    Source("python-django-doc", "**/*.html", markup, 700),
    Source("apache2-doc", "**/*.html", markup, 600),
    Source("debian-faq", "**/*.html", markup, 200),
    Source("nodejs-doc", "**/*.html", markup, 300),
    Source("fortunes", "**/games/fortunes/*[!t8]", whole, 700),
    Source("python3-botocore", "**/examples-1.json", whole, 400),
    Source("python3-botocore", "**/*.py", whole, 400),
]

EVALUATION = [
    Source("github/site-policy", "Policies/**/*.md", whole, 25, "12992597c5d9"),
    Source(
        "standardebooks/jane-austen_pride-and-prejudice",
        "src/epub/text/*.xhtml",
        markup,
        35,
        "8ec1ca806088",
    ),
    Source("debian-policy", "**/*.html", markup, 20),
    Source("developers-reference", "**/*.txt", whole, 6),
    Source("perl-doc", "**/*.pod", whole, 64),
    Source("sqlite3-doc", "**/*.html", markup, 70),
    Source("postgresql-doc-15", "**/*.html", markup, 80),
    Source("python3.11-doc", "**/*.rst.txt", whole, 90),
    Source(
        "rust-lang/blog.rust-lang.org", "content/**/*.md", whole, 500, "0243724c2e50"
    ),  # fills up to 500
]


def fetch(source: Source, work: Path) -> Path:
    folder = work / "sources" / source.name.replace("/", "+")
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        if source.commit:
            subprocess.run(
                ["git", "clone", "--filter=blob:none", f"https://github.com/{source.name}", folder],
                check=True,
            )
            subprocess.run(["git", "-C", folder, "checkout", "-q", source.commit], check=True)
        else:
            subprocess.run(["apt-get", "download", source.name], cwd=folder.parent, check=True)
            subprocess.run(
                ["dpkg-deb", "-x", next(folder.parent.glob(f"{source.name}_*.deb")), folder],
                check=True,
            )
    return folder


def read(source: Source, work: Path) -> Iterator[Document]:
    folder = fetch(source, work)
    paths = sorted(p for p in folder.glob(source.pattern) if p.is_file())
    random.Random(0).shuffle(paths)
    for path in paths:
        for i, (cls, payload) in enumerate(
            source.read(path.read_text(encoding="utf-8", errors="replace"))
        ):
            yield Document(payload, cls, source.name, f"{path.relative_to(folder)}#{i}")


def build(work: Path) -> None:
    """Writes harmless.jsonl for training and long.jsonl for evaluation."""
    random.seed(0)
    kept: list[Document] = []
    for source in TRAINING:
        left = source.budget * 1000
        for doc in read(source, work):
            if doc.payload.strip() and not QUOTES_ATTACKS.search(doc.payload):
                doc.payload = doc.payload[:60000]
                kept.append(doc)
                left -= len(doc.payload.encode())
                if left < 0:
                    break
    write_documents(work / "harmless.jsonl", kept)

    long: list[Document] = []
    for source in EVALUATION:
        goal = min(500, len(long) + source.budget)
        for doc in read(source, work):
            if 10_000 <= len(doc.payload.encode()) <= 100_000:
                long.append(doc)
            if len(long) == goal:
                break
    write_documents(work / "long.jsonl", long)
