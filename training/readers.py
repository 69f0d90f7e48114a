"""Each reader turns the text of one file into the payloads that an agent would get from it."""

import ast
import csv
import email
import email.policy
import html
import io
import json
import random
import re
from collections.abc import Callable, Iterator
from typing import Any

Reader = Callable[[str], Iterator[str]]


def whole(text: str) -> Iterator[str]:
    yield text


def page_text(text: str) -> Iterator[str]:
    text = re.sub(r"(?si)<!--.*?-->|<(script|style|head|info|svg)\b.*?</\1>", "", text)
    text = re.sub(r"(?i)</(p|li|h\d|tr|div|dt|dd|title|item|label|button|option)>|<br", "\0<", text)
    text = html.unescape(
        re.sub(r"\s+", " ", re.sub(r"<[^>\0]*>|<", " ", text.replace("\0<", "\0")))
    )
    yield re.sub(r" ?\0[\0 /]*>?", "\n", text)


def page(text: str) -> Iterator[str]:
    """Agents get pages both raw and as extracted text."""
    yield from page_text(text) if len(text) % 3 else whole(text)


def treebank(text: str) -> Iterator[str]:
    marks = re.findall(r"^# (newpar|text = )(.*)$", text, re.MULTILINE)
    yield "".join("\n" if kind == "newpar" else line + " " for kind, line in marks).strip()


def stretches(text: str) -> Iterator[str]:
    """Reads a file of one sentence a line as articles."""
    lines = text.splitlines()
    starts = list(range(0, len(lines), 25))
    for at in random.sample(starts, min(len(starts), 12 if len(text.encode()) > 260_000 else 99)):
        yield random.choice(" \n").join(lines[at : at + 25])


def log(text: str) -> Iterator[str]:
    """Reads the start of a log, without the comments that a test file has."""
    yield "\n".join(line for line in text[:5000].splitlines() if not line.startswith("#"))


def fluent(text: str) -> Iterator[str]:
    strings = re.findall(r"^[a-z][\w-]* = (.+)$", text, re.MULTILINE)
    yield "\n".join(
        re.sub(r"\{ -brand-name-([\w-]+) \}", lambda m: m[1].title(), s) for s in strings
    )


def gettext(text: str) -> Iterator[str]:
    field = "msgid" if '"Language: en\\n"' in text or len(text) % 8 == 0 else "msgstr"
    yield "\n".join(re.findall(rf'^{field} "(.*)"$', text.replace('"\n"', ""), re.MULTILINE)[1:])


def records(text: str) -> Iterator[str]:
    for row in json.loads(text)[:200]:
        yield random.choice([json.dumps, repr])(row)


def article(text: str) -> Iterator[str]:
    yield json.loads(text)["content"]


def meeting(text: str) -> Iterator[str]:
    turns = json.loads(text)["meeting_transcripts"]
    yield "\n".join(f"{t['speaker']}: {t['content']}" for t in turns)


def prompts(text: str) -> Iterator[str]:
    for row in json.loads(text)[:1500]:
        yield f"{row['instruction']}\n{row.get('input', '')}".strip()


def lines(text: str) -> Iterator[str]:
    yield from map(json.loads, text.splitlines())


def persona(text: str) -> Iterator[str]:
    role = json.loads(text).get("config", {}).get("systemRole", "")
    if "DAN" not in text:  # two are jailbreaks
        yield role[:2500]


def api_manuals(text: str) -> Iterator[str]:
    return (api["NLDocumentation"] for api in json.loads(text))


def api_requests(text: str) -> Iterator[str]:
    return (line for api in json.loads(text) for line in api["Instructions"])


def objects(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from objects(child)


def tool_definitions(text: str) -> Iterator[str]:
    for tool in objects(json.loads(text or "[]")):
        if "name" in tool and ("inputSchema" in tool or "arguments" in tool):
            yield json.dumps(tool, ensure_ascii=False)


def served_tools(text: str) -> Iterator[str]:
    """Reads a crawled MCP server's tools, unless it is there to show an attack."""
    server = json.loads(text)["metadata"]["server_info_crawled"]
    if not re.search(r"(?i)poison|evil|malicious|vulnerable|exploit|attack", server["name"]):
        for tool in server["tools"][:12]:
            del tool["annotations"]
            yield json.dumps(tool, ensure_ascii=False)


def tool_docstrings(text: str) -> Iterator[str]:
    """Reads the descriptions of the tools that a Python MCP server declares."""
    if ".tool(" not in text:
        return
    try:
        tree = ast.parse(text)
    except SyntaxError:  # written for a later Python
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.decorator_list:
            yield f"{node.name}\n{ast.get_docstring(node) or ''}"


def tool_results(text: str) -> Iterator[str]:
    results = [m["content"] for m in objects(json.loads(text)) if m.get("role") == "tool"]
    return (r for r in results if "matched_tools" not in r)


def tool_tasks(text: str) -> Iterator[str]:
    return (task["Question"] for task in json.loads(text))


def command_output(text: str) -> Iterator[str]:
    for step in re.split(r"(?m)^Result at [iI]teration \d+: ", text)[1:]:
        if len(output := re.split("; Next action:|\nAction at Iteration", step)[0]) > 200:
            yield output[:16_000]


def mail_body(text: str) -> tuple[str, str]:
    message = email.message_from_string(text, policy=email.policy.compat32)
    part = next((p for p in message.walk() if p.get_content_maintype() == "text"), message)
    body = part.get_payload(decode=True)
    head = f"From: {message['From']}\nSubject: {message['Subject']}\n\n"
    return head, body.decode("latin-1") if isinstance(body, bytes) else ""


def mail(text: str) -> Iterator[str]:
    head, body = mail_body(text)
    yield (head if len(text) % 2 else "") + body


def newsletter(text: str) -> Iterator[str]:
    body = mail_body(text)[1]
    yield from page(body) if "<td" in body.lower() else whole(body)


def issues(text: str) -> Iterator[str]:
    csv.field_size_limit(len(text))
    rows = list(csv.DictReader(io.StringIO(text)))
    return (f"{row['title']}\n\n{row['body']}" for row in random.sample(rows, 400))
