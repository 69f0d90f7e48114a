"""Runs the ```sh blocks of the manual and of earlier ones, and follows the manual's links.

A page's blocks run in order in one shell, in a new folder that holds a copy of examples/ and,
unless the page writes its own, a starter agent.yaml. Any failure fails the page, a 4xx or 5xx from
curl included. `tollhouse serve` and `demo` return once they listen, on ports of the test's own.
Fence a block ```console if it needs a key, Docker, another host, an install or minutes.

    pytest python/tests/test_manual_shell.py -k cli.md
"""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from urllib.parse import unquote

import pytest

ROOT = Path(__file__).resolve().parents[2]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EARLIER = sorted(ROOT.glob("testdata/manual/*/*.md"))
LINKED = [*MANUAL, ROOT / "CHANGELOG.md"]
LINKED += [*sorted(ROOT.glob("training/*.md")), *sorted(ROOT.glob("bench/*/*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
LOCAL_PORT = re.compile(r"\b(127\.0\.0\.1|localhost|0\.0\.0\.0):([1-9]\d*)")
BACKGROUND_SERVER = re.compile(r"(tollhouse (?:serve|demo)\b(?:\\\n|.)*?) &(?= *(#.*)?$)", re.M)
# Keys and settings of whoever runs the tests, which could reach a real service.
PERSONAL = re.compile(r"(TOLLHOUSE|HUMANBOUND|HB|OTEL|OPENAI|ANTHROPIC|GEMINI|AZURE)_|PG[A-Z]+$")

needs_bash = pytest.mark.skipif(sys.platform == "win32", reason="the blocks are for a Unix shell")


def name(page):
    return page.relative_to(ROOT).as_posix()


def shell_blocks(page):
    blocks = FENCE.findall(page.read_text("utf-8"))
    return "".join(body for language, body in blocks if language in ("sh", "bash", "shell"))


def run_blocks(script, binary, tmp_path):
    """Returns the exit status, and the output with each command before its own."""
    folder, tools, servers = tmp_path / "work", tmp_path / "bin", tmp_path / "servers"
    shutil.copytree(ROOT / "examples", folder / "examples")
    tools.mkdir()
    servers.mkdir()
    binary = str(Path(binary).resolve())
    (tools / "tollhouse").symlink_to(binary)
    if not re.search(r"tollhouse init *(#|$)|> *agent\.yaml", script, re.MULTILINE):
        subprocess.run([binary, "init"], cwd=folder, check=True, capture_output=True)

    with contextlib.ExitStack() as held:
        ports = defaultdict(lambda: held.enter_context(socket.create_server(("127.0.0.1", 0))))

        def moved(port):
            return str(ports[port].getsockname()[1])

        script = LOCAL_PORT.sub(lambda m: f"127.0.0.1:{moved(m[2])}", script)
        default_port = moved("8717")
    script = BACKGROUND_SERVER.sub(r"\1", script)
    prelude = Path(__file__).with_name("manual_shell.bash").read_text("utf-8")
    (tmp_path / "page.bash").write_text(f"{prelude}set -v\n{script}stop_servers\n", "utf-8")

    env = {k: v for k, v in os.environ.items() if not PERSONAL.match(k)} | {
        "PATH": os.pathsep.join([str(tools), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "TOLLHOUSE_BINARY": binary,
        "MANUAL_BINARY": binary,
        "MANUAL_PORT": default_port,
        "MANUAL_SERVERS": str(servers),
    }
    log = tmp_path / "output"
    with log.open("ab") as output:
        shell = subprocess.Popen(
            ["bash", tmp_path / "page.bash"],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        shell.wait()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)  # what a failed page left running
    return shell.returncode, log.read_text("utf-8", "replace")


@needs_bash
@pytest.mark.parametrize("page", [p for p in MANUAL + EARLIER if shell_blocks(p)], ids=name)
def test_the_shell_blocks_run(page, binary, tmp_path):
    status, output = run_blocks(shell_blocks(page), binary, tmp_path)
    if status:
        pytest.fail(f"the last command below ended with {status}\n{output[-4000:]}", pytrace=False)


@needs_bash
@pytest.mark.parametrize(
    "script, cause",
    [
        ("tollhouse scan missing.txt | cat", "missing.txt"),
        ("tollhouse serve --policy missing.yaml", "ended before it listened"),
        ("tollhouse serve &\ncurl localhost:8717/v1/missing", "not_found"),
    ],
)
def test_a_wrong_block_fails(script, cause, binary, tmp_path):
    status, output = run_blocks(f"{script}\necho went on\n", binary, tmp_path)
    assert status and cause in output and "went on" not in output


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page):
    """As GitHub names them."""
    found = set()
    for heading in re.findall(r"^#+ +(.*)", prose(page), re.MULTILINE):
        words = re.sub(r"\]\(.*?\)", "", heading).lower()
        anchor = first = re.sub(r"[^\w\- ]", "", words).replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{first}-{repeats}"
        found.add(anchor)
    return found


def relative_links(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for link in re.findall(r"\]\((?![a-z]+:)([^)\s]+)", text):
        path, _, anchor = unquote(link).partition("#")
        yield link, (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", LINKED, ids=name)
def test_the_links_resolve(page):
    broken = [
        link
        for link, target, anchor in relative_links(page)
        if not target.exists()
        or anchor
        and target.suffix == ".md"
        and anchor not in anchors(target)
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {target for _, target, _ in relative_links(MANUAL[0])}
    assert [name(page) for page in MANUAL[1:] if page not in listed] == []


def test_the_architecture_names_every_package():
    """By its path, or by the end of it where the page lists it under its parent."""
    named = set(re.findall(r"`([\w/]+?)/?`", prose(ROOT / "docs/architecture.md")))
    files = [*ROOT.glob("[a-z]*/**/*.go"), *ROOT.glob("python/tollhouse/*/**/__init__.py")]
    packages = {name(file.parent) for file in files if "testdata" not in name(file)}
    assert [p for p in packages if not any(f"/{p}".endswith(f"/{n}") for n in named)] == []
    assert [n for n in named if n.startswith("internal/") and not (ROOT / n).exists()] == []
