"""The Debian 13 root that local nodes boot from.

Local nodes have no route to a package mirror, so the image holds every Debian package
that a role or a recipe asks for.
"""

import hashlib
import shutil
from pathlib import Path

import yaml

from blkkin import debian, host, progress
from blkkin.build.component import resolve
from blkkin.cluster.site import CLUSTERS
from blkkin.paths import CACHE, PROJECT

IMAGES = CACHE / "node-images"
DISK_GIB = 1.5

_SYSTEM = """
    dbus iproute2 openssh-server procps python3 python3-apt sudo systemd systemd-container
    systemd-sysv
""".split()  # noqa: SIM905
_TEST_TOOLS = """
    e2fsprogs fdisk gunicorn jq nftables python3-eventlet python3-pytest socat strace
""".split()  # noqa: SIM905


def _packages() -> set[str]:
    wanted = {*_SYSTEM, *_TEST_TOOLS}
    for defaults in PROJECT.glob("ansible/roles/*/defaults/main.yml"):
        for name, packages in yaml.safe_load(defaults.read_text()).items():
            if name.endswith("_debian_packages"):
                wanted.update(packages)
    for component in resolve(()):
        wanted.update(name.split()[0] for name in component.depends)
    return wanted


def _installed(image: Path) -> set[str]:
    query = ["dpkg-query", f"--admindir={image}/var/lib/dpkg", "-Wf", "${Package}\n"]
    return set(host.run(query).split())


def cached() -> Path | None:
    wanted = _packages()
    whole = [image for image in IMAGES.glob("*") if image.suffix != ".partial"]
    whole.sort(key=lambda image: -image.stat().st_mtime)
    return next((image for image in whole if wanted <= _installed(image)), None)


def prepare() -> Path:
    """Returns an image with all that is needed."""
    with host.exclusive(CACHE / "node-image.lock", "the making of the node image"):
        return cached() or _make()


def _make() -> Path:
    """It replaces those that no cluster uses."""
    in_use = [link.readlink() for link in CLUSTERS.glob("*/image")]
    for old in IMAGES.glob("*"):
        if old not in in_use:
            shutil.rmtree(old)
    packages = sorted(_packages())
    image = IMAGES / hashlib.sha256(" ".join(packages).encode()).hexdigest()[:16]
    with progress.step("Making the Debian 13 node image", 60):
        debian.bootstrap(image, packages)
    return image
