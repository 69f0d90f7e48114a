import json
import logging
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest

ROOT = Path(__file__).resolve().parents[2]

sys.path.insert(0, str(ROOT / "python"))
# For the scripts that tests run.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(ROOT / "python"), os.environ.get("PYTHONPATH")])
)
for name in ("TOLLHOUSE_URL", "TOLLHOUSE_TOKEN", "TOLLHOUSE_AGENT"):
    os.environ.pop(name, None)


def pytest_sessionstart(session):
    """Build the engine once. At a fixed path, Go skips the link when nothing has changed."""
    if os.environ.get("TOLLHOUSE_BINARY"):
        return
    binary = ROOT / "bin" / ("tollhouse.exe" if sys.platform == "win32" else "tollhouse")
    # As the wheel is built, so that the two share Go's cache.
    build = ["go", "build", "-trimpath", "-buildvcs=false", "-o", binary, "./cmd/tollhouse"]
    if subprocess.run(build, cwd=ROOT, env=os.environ | {"CGO_ENABLED": "0"}).returncode:
        pytest.exit("the engine did not build", returncode=1)
    os.environ["TOLLHOUSE_BINARY"] = str(binary)


@pytest.fixture(scope="session")
def binary():
    return os.environ["TOLLHOUSE_BINARY"]


@pytest.fixture(scope="session", autouse=True)
def patient():
    """A slow machine must not be taken for a hung engine."""
    from patience import PATIENT

    exec(PATIENT, {})


@pytest.fixture(autouse=True)
def spooled(tmp_path_factory, monkeypatch):
    """Where unsent records go."""
    monkeypatch.setenv("TOLLHOUSE_SPOOL", str(folder := tmp_path_factory.mktemp("spool")))
    return folder


@pytest.fixture
def logged():
    """Waits for a log line. The engine's reach Python on a thread of their own."""
    arrived = threading.Condition()

    class Bell(logging.Handler):
        def emit(self, record):
            with arrived:
                lines.append(record.getMessage())
                arrived.notify_all()

    def wait(text=""):
        with arrived:
            return arrived.wait_for(lambda: any(text in line for line in lines), 120)

    lines, bell = [], Bell()
    logging.getLogger().addHandler(bell)
    yield wait
    logging.getLogger().removeHandler(bell)


@pytest.fixture
def serve(binary, tmp_path, monkeypatch):
    """Starts a shared server. Each later one in a test has the same address and ledger."""
    servers, listen = [], ["127.0.0.1:0"]

    def start(policy="{}", *flags, token="a secret"):
        (tmp_path / "agent.yaml").write_text(policy)
        monkeypatch.setenv("TOLLHOUSE_TOKEN", "a secret")
        command = [binary, "serve", "--json", f"--listen={listen[0]}", "--policy=agent.yaml"]
        env = os.environ | {"TOLLHOUSE_TOKEN": token}
        servers.append(
            subprocess.Popen([*command, *flags], cwd=tmp_path, env=env, stdout=subprocess.PIPE)
        )
        url = json.loads(servers[-1].stdout.readline())["url"]
        listen[0] = urlsplit(url).netloc
        monkeypatch.setenv("TOLLHOUSE_URL", url)
        return servers[-1]

    yield start
    for server in servers:
        server.kill()
        server.communicate()


@pytest.fixture
def postgres():
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if not initdb:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("install the postgresql package")
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        if user:
            shutil.chown(folder, user)

        def call(program, *args):
            command = [Path(initdb).with_name(program), "-D", "data", *args]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        call("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        call("pg_ctl", "start", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -k '' -F -p {port}")
        yield f"postgres://postgres@127.0.0.1:{port}/postgres?sslmode=disable"
        call("pg_ctl", "stop", "-w", "-m", "immediate")
