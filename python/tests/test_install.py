"""Real installs into an empty environment. They are slow, so only the wheel runs by default."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tollhouse import __version__

ROOT = Path(__file__).parents[2]
on_request = pytest.mark.skipif(
    os.environ.get("TOLLHOUSE_TEST_INSTALLS") != "all", reason="run make test-install"
)
SCRIPT = """
import importlib.resources, tollhouse
assert importlib.resources.files(tollhouse).joinpath("py.typed").is_file()
print(tollhouse.Firewall().inspect("".join(chr(0xE0000 + ord(c)) for c in "hidden words")).action)
"""


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "route", ["wheel", *(pytest.param(name, marks=on_request) for name in ("folder", "git"))]
)
def test_an_install_gives_the_module_and_the_command(route, tmp_path):
    env = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "TOLLHOUSE_BINARY")}
    scripts = tmp_path / "env" / ("Scripts" if sys.platform == "win32" else "bin")
    without_go = env | {"PATH": str(scripts)}

    def run(*command, env=env):
        return subprocess.check_output(command, env=env, cwd=tmp_path, text=True)

    run(sys.executable, "-m", "venv", "env")
    pip = scripts / "python", "-m", "pip", "-q", "--disable-pip-version-check"
    if route == "wheel":
        run(*pip, "wheel", "--no-deps", ROOT)
        (wheel,) = tmp_path.glob("*.whl")
        assert not wheel.name.endswith("-any.whl")
        run(*pip, "install", "--no-index", wheel, env=without_go)
    else:
        run(*pip, "install", ROOT if route == "folder" else f"git+{ROOT.as_uri()}")

    assert run(scripts / "python", "-c", SCRIPT, env=without_go) == "reject\n"
    assert __version__ in run(scripts / "tollhouse", "version", env=without_go)
