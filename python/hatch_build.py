"""Builds the engine into the wheel. GOOS and GOARCH choose the platform."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_VERSION = "github.com/tollhouse/tollhouse/internal/cli.version"

# The binary is static, so one Linux wheel serves glibc and musl alike.
_PLATFORMS = {
    "linux/amd64": "manylinux2014_x86_64.musllinux_1_1_x86_64",
    "linux/arm64": "manylinux2014_aarch64.musllinux_1_1_aarch64",
    "linux/ppc64le": "manylinux2014_ppc64le.musllinux_1_1_ppc64le",
    "linux/s390x": "manylinux2014_s390x.musllinux_1_1_s390x",
    "darwin/amd64": "macosx_12_0_x86_64",
    "darwin/arm64": "macosx_12_0_arm64",
    "windows/amd64": "win_amd64",
    "windows/arm64": "win_arm64",
}


class EngineHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        go = shutil.which("go") or shutil.which("/usr/local/go/bin/go")
        if not go:
            raise RuntimeError(
                "building Tollhouse from source needs Go: "
                "install it from https://go.dev/dl/, or install a built wheel"
            )
        target = "/".join(subprocess.check_output([go, "env", "GOOS", "GOARCH"], text=True).split())
        if target not in _PLATFORMS:
            raise RuntimeError(
                f"there is no wheel for {target}: set GOOS/GOARCH to one of {', '.join(_PLATFORMS)}"
            )
        name = "tollhouse.exe" if target.startswith("windows") else "tollhouse"
        if version == "editable":
            binary = Path(self.root, "python", "tollhouse", "bin", name)
        else:
            self._scratch = tempfile.TemporaryDirectory()
            binary = Path(self._scratch.name, name)
            build_data["force_include"][str(binary)] = f"tollhouse/bin/{name}"
        flags = f"-ldflags=-s -w -X {_VERSION}=v{self.metadata.version}"
        subprocess.run(
            [go, "build", "-trimpath", "-buildvcs=false", flags, "-o", binary, "./cmd/tollhouse"],
            cwd=self.root,
            env=os.environ | {"CGO_ENABLED": "0"},
            check=True,
        )
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{_PLATFORMS[target]}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if version != "editable":
            self._scratch.cleanup()
