import logging
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

sys.path.insert(0, str(ROOT / "python"))
# For the scripts that tests run.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(ROOT / "python"), os.environ.get("PYTHONPATH")])
)
for name in ("TOLLHOUSE_URL", "TOLLHOUSE_TOKEN"):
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
