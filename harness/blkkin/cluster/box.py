"""A Vagrant box for libvirt, made from the local nodes' image."""

import json
import shutil
import tempfile
from pathlib import Path

from blkkin import host, progress
from blkkin.cluster import image
from blkkin.errors import BadInput, Failure
from blkkin.paths import CACHE

_DISK_GIB = 20
_SCRATCH_GIB = 6
# Debian's package, and HashiCorp's.
_KEYS = (
    "usr/share/rubygems-integration/all/gems/vagrant-*/keys/vagrant.pub",
    "opt/vagrant/embedded/gems/**/vagrant-*/keys/vagrant.pub",
)


def _first_key() -> Path:
    """Vagrant logs in with this one once, and then replaces it."""
    for pattern in _KEYS:
        for key in Path("/").glob(pattern):
            return key
    raise Failure("Vagrant's file keys/vagrant.pub was not found. Install the package vagrant.")


def make(out: Path) -> None:
    if out.exists():
        raise BadInput(f"{out} exists already.")
    if not out.parent.is_dir():
        raise BadInput(f"There is no folder {out.parent}.")
    host.require_root("Making a box")
    host.require_disk(CACHE, _SCRATCH_GIB + image.DISK_GIB)
    host.require_programs(
        vagrant="vagrant", mke2fs="e2fsprogs", sfdisk="fdisk", **{"qemu-img": "qemu-utils"}
    )
    key, root = _first_key(), image.prepare()
    with (
        progress.step("Making the box", 90),
        tempfile.TemporaryDirectory(dir=CACHE) as name,
    ):
        scratch = Path(name)
        alone = ("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
        script = Path(__file__).with_name("box.sh")
        host.run([*alone, "sh", script, root, key, str(_DISK_GIB)], cwd=scratch)
        host.run(["qemu-img", "convert", "-fraw", "-Oqcow2", "disk.raw", "box.img"], cwd=scratch)
        facts = {"provider": "libvirt", "format": "qcow2", "virtual_size": _DISK_GIB}
        (scratch / "metadata.json").write_text(json.dumps(facts))
        host.run(["tar", "--create", "--file=box", "metadata.json", "box.img"], cwd=scratch)
        shutil.move(scratch / "box", out)
