"""The Debian 13 root in which everything is compiled.

Inside it, `/build` is the cache's work folder and `/project` is the project, read-only.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from blkkin import debian, host, progress
from blkkin.errors import Failure
from blkkin.paths import CACHE, PROJECT

ROOT = CACHE / "root"
WORK = CACHE / "work"

_BASE_PACKAGES = ["build-essential", "dpkg-dev", "eatmydata", "git", "mount", "rsync"]
_HOST_CERTIFICATES = "/etc/ssl/host-ca.crt"
_PASSED_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY")

# /dev is the root's own, so that package scripts cannot change the host's devices.
_ENTER = """
root=$1 work=$2 project=$3; shift 3
mount --bind "$root" "$root"
mount -t proc proc "$root/proc"
mount --rbind /sys "$root/sys"
mount -t tmpfs tmpfs "$root/dev/shm"
mount -t devpts -o newinstance,ptmxmode=0666 devpts "$root/dev/pts"
mount --bind "$work" "$root/build"
mount --bind -o ro "$project" "$root/project"
exec chroot "$root" "$@"
"""


def inside(path: Path) -> str:
    """The name that a path in the work folder has in the root."""
    return f"/build/{path.relative_to(WORK)}"


def command(arguments: Sequence[str]) -> list[str]:
    """A host command that runs `arguments` in the root. Killing it kills all it started."""
    environment = {
        "HOME": "/root",
        "LANG": "C.UTF-8",
        "PATH": "/usr/sbin:/usr/bin",
        "DEBIAN_FRONTEND": "noninteractive",
        "PKG_CONFIG_PATH": "/opt/blkkin/lib/pkgconfig",
        "SSL_CERT_FILE": _HOST_CERTIFICATES,
        "CARGO_HTTP_CAINFO": _HOST_CERTIFICATES,
        "JOBS": str(_jobs()),
        **{name: os.environ[name] for name in _PASSED_VARIABLES if name in os.environ},
    }
    return [
        *("unshare", "--mount", "--propagation", "private", "--pid", "--fork", "--kill-child"),
        *("sh", "-ec", _ENTER, "enter", str(ROOT), str(WORK), str(PROJECT)),
        *("env", "-i", *(f"{name}={value}" for name, value in environment.items())),
        *arguments,
    ]


def _jobs() -> int:
    """Compiling one of Ceph's larger files takes up to 3 GiB."""
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return max(1, min(len(os.sched_getaffinity(0)), memory // (3 * host.GIB)))


def run(*arguments: str) -> str:
    try:
        return host.run(command(arguments))
    except Failure as failure:
        raise Failure(str(failure).replace("unshare", arguments[0], 1)) from None


def _missing(packages: Sequence[str]) -> list[str]:
    listing = subprocess.run(
        [
            "dpkg-query",
            f"--admindir={ROOT}/var/lib/dpkg",
            "-Wf",
            "${Package} ${db:Status-Status}\n",
        ],
        capture_output=True,
        text=True,
    ).stdout.splitlines()
    return [package for package in packages if f"{package} installed" not in listing]


def prepare(packages: Sequence[str] = ()) -> None:
    """Makes the root if there is none, and installs the packages that it lacks."""
    host.require_root("Using the build root")
    with host.exclusive(CACHE / "root.lock", "another change to the build root"):
        if not ROOT.exists():
            with progress.step("Making the Debian 13 build root", 60):
                debian.bootstrap(ROOT, _BASE_PACKAGES)
        for folder in (WORK, ROOT / "build", ROOT / "project"):
            folder.mkdir(exist_ok=True)
        for name in ("/etc/resolv.conf", "/etc/hosts"):
            shutil.copyfile(name, f"{ROOT}{name}")
        shutil.copyfile("/etc/ssl/certs/ca-certificates.crt", f"{ROOT}{_HOST_CERTIFICATES}")
        no_daemons = ROOT / "usr/sbin/policy-rc.d"
        no_daemons.write_text("#!/bin/sh\nexit 101\n")
        no_daemons.chmod(0o755)

        if missing := _missing([*_BASE_PACKAGES, *packages]):
            with progress.step(f"Installing {len(missing)} packages in the build root", 60):
                run("dpkg", "--configure", "--pending")
                run("apt-get", "-qq", "update")
                run(
                    *("eatmydata", "apt-get", "-qq", "install", "--yes", "--fix-broken"),
                    *("--no-install-recommends", *missing),
                )


@contextmanager
def unpacked(package: str) -> Iterator[Path]:
    """The files of one of Debian's packages, which is not installed, for the block."""
    fetch = (
        'cd "$0" && apt-get -qq update && apt-get -qq -o APT::Sandbox::User=root download "$1"'
        " && dpkg-deb --extract ./*.deb ."
    )
    prepare()
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        run("sh", "-c", fetch, inside(Path(folder)), package)
        yield Path(folder)
