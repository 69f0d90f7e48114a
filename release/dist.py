"""Builds a release into dist/: a wheel and an archive for each platform, an sdist and checksums.

Run it with `make dist`. An archive holds the very binary that its platform's wheel does.
"""

import gzip
import hashlib
import io
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

ROOT = Path(__file__).resolve().parents[1]
DIST = ROOT / "dist"
PLATFORMS = [
    f"{system}/{arch}" for system in ("linux", "darwin", "windows") for arch in ("amd64", "arm64")
]
LICENSES = {"LICENSE", "NOTICE", "THIRD_PARTY_LICENSES"}

Members = list[tuple[zipfile.ZipInfo, bytes]]


def build(target: str, **env: str) -> Path:
    before = set(DIST.iterdir())
    command = [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", str(DIST)]
    subprocess.run(command, cwd=ROOT, env=os.environ | env, check=True)
    (built,) = set(DIST.iterdir()) - before
    return built


def unpack(wheel: Path) -> Members:
    """The binary and the licences, with the wheel's fixed dates and modes but without folders."""
    members = []
    with zipfile.ZipFile(wheel) as archive:
        for entry in archive.infolist():
            path = PurePosixPath(entry.filename)
            if path.name in LICENSES or path.match("tollhouse/bin/*"):
                flat = zipfile.ZipInfo(path.name, entry.date_time)
                flat.external_attr = entry.external_attr
                members.append((flat, archive.read(entry)))
    if len(members) != len(LICENSES) + 1:
        sys.exit(f"{wheel.name} lacks the binary or one of {', '.join(sorted(LICENSES))}")
    return members


def write_zip(path: Path, members: Members) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for entry, data in members:
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)


def write_tar(path: Path, members: Members) -> None:
    with (
        gzip.GzipFile(path, "wb", compresslevel=6, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w") as archive,
    ):
        for entry, data in members:
            info = tarfile.TarInfo(entry.filename)
            info.size, info.mode = len(data), entry.external_attr >> 16 & 0o777
            info.mtime = int(datetime(*entry.date_time, tzinfo=UTC).timestamp())
            archive.addfile(info, io.BytesIO(data))


def main(platforms: list[str]) -> None:
    if unknown := set(platforms) - set(PLATFORMS):
        sys.exit(f"there is no release for {min(unknown)}: choose from {' '.join(PLATFORMS)}")
    shutil.rmtree(DIST, ignore_errors=True)
    DIST.mkdir()
    build("sdist")
    for platform in dict.fromkeys(platforms):
        system, arch = platform.split("/")
        wheel = build("wheel", GOOS=system, GOARCH=arch)
        stem = f"tollhouse_{wheel.name.split('-')[1]}_{system}_{arch}"
        if system == "windows":
            write_zip(DIST / f"{stem}.zip", unpack(wheel))
        else:
            write_tar(DIST / f"{stem}.tar.gz", unpack(wheel))
    sums = [
        f"{hashlib.sha256(f.read_bytes()).hexdigest()}  {f.name}\n" for f in sorted(DIST.iterdir())
    ]
    (DIST / "SHA256SUMS").write_text("".join(sums), newline="\n")
    print("".join(sums), end="")


if __name__ == "__main__":
    main(sys.argv[1:] or PLATFORMS)
