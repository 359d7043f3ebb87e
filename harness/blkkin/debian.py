"""Making Debian 13 roots, with this host's mirror and network settings."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from blkkin import host

SUITE = "trixie"
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def _mirror(label: str, default: str) -> str:
    found = host.run(["apt-get", "indextargets", "--format", "$(REPO_URI)", f"Label: {label}"])
    return next((uri for uri in found.split() if uri.startswith("http")), default)


def _sources() -> list[str]:
    archive = _mirror("Debian", "http://deb.debian.org/debian")
    security = _mirror("Debian-Security", "http://deb.debian.org/debian-security")
    return [
        f"{kind} {uri} {suite} main non-free"
        for kind in ("deb", "deb-src")
        for uri, suite in ((archive, SUITE), (security, f"{SUITE}-security"))
    ]


def bootstrap(root: Path, packages: Sequence[str]) -> None:
    """Makes `root`, which appears only once it is whole."""
    host.require_programs(mmdebstrap="mmdebstrap")
    if not KEYRING.exists():
        host.install_packages(["debian-archive-keyring"])
    partial = root.with_name(f"{root.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.parent.mkdir(parents=True, exist_ok=True)
    proxies = host.run(["apt-config", "dump", "--no-empty", "Acquire::http", "Acquire::https"])
    # In a mount namespace of its own, an interrupted run leaves nothing mounted.
    host.run(
        [
            *("unshare", "--mount", "--propagation", "private"),
            *("mmdebstrap", "--quiet", "--variant=apt", f"--keyring={KEYRING}"),
            "--include=" + ",".join(["ca-certificates", *packages]),
            *(f"--aptopt={line}" for line in proxies.splitlines()),
            *(SUITE, str(partial), *_sources()),
        ]
    )
    partial.rename(root)
