import os
import subprocess
import sys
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
    build = ["go", "build", "-buildvcs=false", "-o", binary, "./cmd/tollhouse"]
    if subprocess.run(build, cwd=ROOT).returncode:
        pytest.exit("the engine did not build", returncode=1)
    os.environ["TOLLHOUSE_BINARY"] = str(binary)


@pytest.fixture(scope="session")
def binary():
    return os.environ["TOLLHOUSE_BINARY"]
