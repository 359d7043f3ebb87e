"""What commands need from the machine they run on: root, disk space, programs."""

import fcntl
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from blkkin import progress
from blkkin.errors import Failure
from blkkin.paths import IN_CHECKOUT

GIB = 2**30


def require_root(purpose: str) -> None:
    if os.geteuid() != 0:
        raise Failure(f"{purpose} needs root. Run the same command with sudo.")


def require_checkout(purpose: str) -> None:
    if not IN_CHECKOUT:
        raise Failure(f"{purpose} needs a checkout of the project. Run ./blkkin in one.")


def require_disk(path: Path, gib: float) -> None:
    existing = next(folder for folder in (path, *path.parents) if folder.exists())
    free = shutil.disk_usage(existing).free / GIB
    if free < gib:
        raise Failure(
            f"{path} needs {gib:.1f} GiB of free disk space and has {free:.1f} GiB. "
            "Free some, or set BLKKIN_CACHE to a folder on a larger disk."
        )


def run(
    command: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> str:
    """Returns the command's output. If it fails, the error quotes its last words."""
    done = subprocess.run(
        command,
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode != 0:
        words = "\n".join((done.stderr or done.stdout).strip().splitlines()[-15:])
        raise Failure(f"{Path(command[0]).name} failed with status {done.returncode}:\n{words}")
    return done.stdout


def require_programs(**packages: str) -> None:
    """Installs, for each missing program, the Debian package that is named with it."""
    missing = sorted({package for name, package in packages.items() if not shutil.which(name)})
    if missing:
        install_packages(missing)


def install_packages(packages: Sequence[str]) -> None:
    require_root(f"Installing {', '.join(packages)}")
    progress.note(f"Installing {', '.join(packages)}")
    apt = ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=600"]
    run([*apt, "update"])
    run(
        [*apt, "install", "--yes", "--no-install-recommends", *packages],
        env={"DEBIAN_FRONTEND": "noninteractive"},
    )


@contextmanager
def exclusive(lock: Path, holder: str) -> Iterator[None]:
    """Waits until no other process is in a block with the same lock."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    with lock.open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress.note(f"Waiting for {holder} to finish")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
