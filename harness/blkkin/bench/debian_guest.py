"""A Debian 13 guest with the benchmark's volume as a virtio disk.

It boots the kernel of `recipes/guest`, and runs its programs from a Debian root on a second
disk. No service runs in it, so every request to the volume is the benchmark's.
"""

import base64
import json
import shlex
import shutil
import signal
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from blkkin import debian, host, progress
from blkkin.bench import guest
from blkkin.bench.export import uncached
from blkkin.bench.machine import Command, DiskCounts, Outcome
from blkkin.cluster import Cluster
from blkkin.paths import CACHE

VOLUME = "/dev/volume"
IOZONE = "/tmp/iozone"

_IMAGE = CACHE / "guest/debian.ext4"
_IMAGE_GIB = 1
_PACKAGES = ("bc", "e2fsprogs", "fio")
_SECTOR_BYTES = 512

_ENTER = f"""
mkdir /debian
mount -t ext4 -o ro "$(disk debian)" /debian
for folder in dev proc sys; do mount -o bind /$folder /debian/$folder; done
mount -t tmpfs tmpfs /debian/tmp
device=$(disk volume)
ln -s "$device" {VOLUME}
ln -s "/sys/block/${{device##*/}}/stat" /tmp/stat
"""
# A disk is a whole number of sectors, and the zeros after a program do no harm.
_TAKE_IOZONE = f'cat "$(disk iozone)" >/debian{IOZONE} && chmod +x /debian{IOZONE}'
# Nothing is left to do in the background, where no round would expect it.
_MAKE_FILE_SYSTEM = f"""
chroot /debian /usr/sbin/mke2fs -q -t ext4 -b 4096 -m 0 -N 64 \
    -E nodiscard,lazy_itable_init=0,lazy_journal_init=0 {VOLUME}
mount -t ext4 -o noatime {VOLUME} /debian/mnt
"""
_MEASURED = """
cat /tmp/stat >/tmp/counts
chroot /debian {command} </tmp/input >/tmp/output || {{ tail -5 /tmp/output; exit 1; }}
sync
cat /tmp/stat >>/tmp/counts
"""


def _image() -> Path:
    """Made when a guest is first asked for."""
    if _IMAGE.exists():
        return _IMAGE
    host.require_root("Making the guest's image")
    host.require_disk(CACHE, 2 * _IMAGE_GIB)
    host.require_programs(mke2fs="e2fsprogs")
    with host.exclusive(CACHE / "guest-image.lock", "the making of the guest's image"):
        if not _IMAGE.exists():
            with progress.step("Making the Debian 13 guest's image", 60):
                tree, partial = _IMAGE.with_name("root"), _IMAGE.with_suffix(".partial")
                shutil.rmtree(tree, ignore_errors=True)
                debian.bootstrap(tree, _PACKAGES)
                make = ["mke2fs", "-qF", "-t", "ext4", "-O", "^has_journal", "-d", str(tree)]
                host.run([*make, partial, f"{_IMAGE_GIB}G"])
                host.run(["resize2fs", "-M", partial])
                partial.rename(_IMAGE)
                shutil.rmtree(tree)
    return _IMAGE


def provide(cluster: Cluster, scratch: str) -> str:
    """Puts the image in the client's folder `scratch`, and returns its name there."""
    cluster.send(cluster.client, _image(), f"{scratch}/{_IMAGE.name}")
    return f"{scratch}/{_IMAGE.name}"


def disk_counts(before: str, after: str) -> DiskCounts:
    """From two readings of a block device's `stat`."""
    grown = [int(new) - int(old) for old, new in zip(before.split(), after.split(), strict=True)]
    reads, read_sectors, writes, write_sectors, flushes = (grown[n] for n in (0, 2, 4, 6, 15))
    return DiskCounts(reads + writes, (read_sectors + write_sectors) * _SECTOR_BYTES, flushes)


class DebianGuest:
    def __init__(self, console: guest.Console) -> None:
        self._console = console

    def make_files(self, count: int) -> list[str]:
        """Names for so many files, on a new file system on the volume."""
        self._console.run(_MAKE_FILE_SYSTEM)
        return [f"/mnt/{number}" for number in range(count)]

    def run(self, command: Command, measured: AbstractContextManager[object]) -> Outcome:
        # The serial port is slow and costs CPU time, so input and output pass outside `measured`.
        encoded = base64.b64encode(command.input.encode()).decode()
        script = shlex.quote(_MEASURED.format(command=shlex.join(command.argv)))
        self._console.run(f"echo {encoded} | base64 -d >/tmp/input; printf %s {script} >/tmp/run")
        with measured:
            self._console.run(". /tmp/run", command.timeout)
        before, after, output = self._console.run("cat /tmp/counts /tmp/output").split("\n", 2)
        return Outcome(output, disk_counts(before, after))


def _disk(name: str, node: Mapping[str, object]) -> list[str]:
    device = {"driver": "virtio-blk-pci", "id": name, "serial": name, "drive": name}
    return ["-blockdev", json.dumps({**node, "node-name": name}), "-device", json.dumps(device)]


def _read_only(name: str, file: str) -> list[str]:
    return _disk(name, {"driver": "file", "filename": file, "read-only": True})


@contextmanager
def boot(
    cluster: Cluster, node: Mapping[str, object], *, stock: bool, image: str, iozone: str | None
) -> Iterator[DebianGuest]:
    """`image` and `iozone` are files on the client."""
    command = [
        *guest.qemu(guest.accelerator(cluster)),
        *("-name", "blkkin-bench", "-m", "1G", "-smp", "2"),
        *_disk("volume", {"driver": "raw", "discard": "unmap", "file": uncached(node)}),
        *_read_only("debian", image),
        *(_read_only("iozone", iozone) if iozone else []),
    ]
    with cluster.spawn(cluster.client, command, stock=stock) as process:
        console = guest.Console(process)
        console.finish()
        console.run(_ENTER + _TAKE_IOZONE * bool(iozone))
        yield DebianGuest(console)
        process.send_signal(signal.SIGTERM)
        process.wait()
