"""Builds the engine into the wheel. GOOS and GOARCH choose the platform."""

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_VERSION = "github.com/tollhouse/tollhouse/internal/cli.version"
_COMMAND = "./cmd/tollhouse"
_LICENSE_FILE = re.compile(r"(LICEN[CS]E|COPYING|NOTICE|PATENTS)([-.](?!go$).*)?", re.IGNORECASE)

# The binary is static, so one Linux wheel serves glibc and musl alike. Go needs macOS 12.
_PLATFORMS = {
    "linux/amd64": "manylinux2014_x86_64.manylinux_2_17_x86_64.musllinux_1_1_x86_64",
    "linux/arm64": "manylinux2014_aarch64.manylinux_2_17_aarch64.musllinux_1_1_aarch64",
    "darwin/amd64": "macosx_12_0_x86_64",
    "darwin/arm64": "macosx_12_0_arm64",
    "windows/amd64": "win_amd64",
    "windows/arm64": "win_arm64",
}


class EngineHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        platform = self._platform()
        name = f"tollhouse{self._go('env', 'GOEXE')}"
        if version == "editable":
            binary = Path(self.root, "python", "tollhouse", "bin", name)
        else:
            self._scratch = tempfile.TemporaryDirectory()
            binary = Path(self._scratch.name, name)
            build_data["force_include"][str(binary)] = f"tollhouse/bin/{name}"
        flags = f"-ldflags=-s -w -X {_VERSION}=v{self.metadata.version}"
        self._go("build", "-trimpath", "-buildvcs=false", flags, "-o", str(binary), _COMMAND)
        if version != "editable":
            licenses = binary.with_name("THIRD_PARTY_LICENSES")
            licenses.write_bytes(self._linked_licenses())
            build_data["extra_metadata"][str(licenses)] = licenses.name
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{platform}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if version != "editable":
            self._scratch.cleanup()

    def _go(self, *args: str) -> str:
        go = shutil.which("go") or shutil.which("/usr/local/go/bin/go")
        if not go:
            raise RuntimeError(
                "building Tollhouse from source needs Go: "
                "install it from https://go.dev/dl/, or install a built wheel"
            )
        env = os.environ | {"CGO_ENABLED": "0"}
        return subprocess.check_output(
            [go, *args], cwd=self.root, env=env, encoding="utf-8"
        ).strip()

    def _platform(self) -> str:
        target = "/".join(self._go("env", "GOOS", "GOARCH").split())
        if target in _PLATFORMS:
            return _PLATFORMS[target]
        if target == "/".join(self._go("env", "GOHOSTOS", "GOHOSTARCH").split()):
            return re.sub(r"\W", "_", sysconfig.get_platform().lower())
        raise RuntimeError(
            f"a wheel for {target} cannot be built here: "
            f"build it there, or set GOOS/GOARCH to one of {', '.join(_PLATFORMS)}"
        )

    def _linked_licenses(self) -> bytes:
        """The licences of the code in the binary, most of which must travel with it."""
        template = "{{with .Module}}{{if not .Main}}{{.Path}}\t{{.Dir}}{{end}}{{end}}"
        lines = self._go("list", "-deps", "-buildvcs=false", "-f", template, _COMMAND).splitlines()
        folders = dict(line.split("\t") for line in lines if line)
        texts = []
        for module, folder in sorted(folders.items()):
            files = [f for f in Path(folder).iterdir() if _LICENSE_FILE.fullmatch(f.name)]
            texts += [(f"{module}: {f.name}", f) for f in sorted(files) if f.is_file()]
        # Some distributions of Go keep its licence one folder up, and some elsewhere.
        root = Path(self._go("env", "GOROOT"))
        texts += [
            ("Go: LICENSE", f) for f in (root / "LICENSE", root.parent / "LICENSE") if f.is_file()
        ][:1]
        return b"\n".join(f"==== {title}\n\n".encode() + f.read_bytes() for title, f in texts)
