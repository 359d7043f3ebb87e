"""The guest of `recipes/guest`, booted on the client node and driven through its serial port."""

import base64
import re
import time
from collections.abc import Callable
from functools import cache
from typing import TypeVar

from blkkin.cluster import Cluster, Process
from blkkin.errors import Failure

MEMORY = "384M"

_KVM_PROBE_SECONDS = 6
_STATUS = re.compile(r"\nguest: status (\d+)\n")
_Found = TypeVar("_Found")


def await_output(
    process: Process, find: Callable[[str], _Found | None], what: str, timeout: float
) -> _Found:
    """Returns the first true result of `find` on the process's output."""
    deadline = time.monotonic() + timeout
    while True:
        ended = process.poll() is not None
        if found := find(process.output()):
            return found
        if ended or time.monotonic() > deadline:
            raise Failure(f"No {what} came:\n{process.output()[-2000:]}\n{process.errors()}")
        time.sleep(0.05)


class Console:
    """Runs scripts in a guest. The first `finish` waits for the boot."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self._seen = 0

    def start(self, script: str) -> None:
        try:
            self.process.write(base64.b64encode(script.encode()).decode() + "\n")
        except BrokenPipeError:
            raise Failure(f"The guest's QEMU has ended:\n{self.process.errors()}") from None

    def finish(self, timeout: float = 300) -> str:
        """Waits for the script that was started last, and returns its output."""
        status = await_output(
            self.process,
            lambda text: _STATUS.search(text, self._seen),
            "answer from the guest",
            timeout,
        )
        output, self._seen = status.string[self._seen : status.start()], status.end()
        if status[1] != "0":
            raise Failure(f"The guest's script failed with status {status[1]}:\n{output}")
        return output

    def run(self, script: str, timeout: float = 300) -> str:
        """Runs `sh -e`. There, `$(disk SERIAL)` is the block device with that serial number."""
        self.start(script)
        return self.finish(timeout)


def qemu(accelerator: str, *kernel_options: str) -> list[str]:
    """The command that boots it, without disks."""
    kernel_options = ("console=ttyS0", "loglevel=1", "panic=-1", *kernel_options)
    return [
        *("qemu-system-x86_64", "-accel", accelerator, "-m", MEMORY),
        *("-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio"),
        *("-kernel", "/opt/blkkin/guest/vmlinux", "-initrd", "/opt/blkkin/guest/initramfs"),
        *("-append", " ".join([*kernel_options, "cryptomgr.notests", "mitigations=off"])),
    ]


@cache
def accelerator(cluster: Cluster) -> str:
    """KVM if a guest really runs under it. Nested, /dev/kvm may open and then hang."""
    try:
        probe = qemu("kvm", "rdinit=/bin/echo", "--", "alive")
        output = cluster.run(cluster.client, probe, timeout=_KVM_PROBE_SECONDS)
    except Failure:
        return "tcg"
    return "kvm" if "alive" in output else "tcg"
