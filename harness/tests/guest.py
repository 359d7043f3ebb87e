"""The test guest of `recipes/guest`, booted on the client node, and QEMU's monitor."""

import json
import secrets
import signal
from collections import Counter
from contextlib import ExitStack, contextmanager
from itertools import islice

from blkkin.bench.guest import MEMORY as MEMORY
from blkkin.bench.guest import Console, accelerator, await_output, qemu
from blkkin.errors import Failure

LIBVIRT_SANDBOX = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"

VERIFY_UNTIL_TOLD = """
while [ ! -e /tmp/stop ]; do
    fio --name=verify --filename=$(disk data) --direct=1 --ioengine=libaio --iodepth=8 \\
        --rw=randwrite --size=2M --verify=crc32c --randrepeat=0 >/tmp/log &&
        echo passed || echo failed
done >/tmp/rounds 2>&1 &
"""
TWO_MORE_ROUNDS = """
enough=$(($(wc -l </tmp/rounds) + 2))
while [ $(wc -l </tmp/rounds) -lt $enough ]; do sleep 0.2; done
"""


class Monitor:
    """A QMP connection, on a process's standard input and output."""

    def __init__(self, process):
        self._process = process
        self._sent = 0
        self._events = Counter()
        self("qmp_capabilities")

    def _await(self, wanted, what, skip=0):
        def find(output):
            messages = map(json.loads, output.split("\n")[:-1])
            return next(islice(filter(wanted, messages), skip, None), None)

        return await_output(self._process, find, what, 120)

    def __call__(self, command, **arguments):
        """Runs a command. An underscore in an argument's name stands for a hyphen."""
        self._sent += 1
        arguments = {name.replace("_", "-"): value for name, value in arguments.items()}
        request = {"execute": command, "arguments": arguments, "id": self._sent}
        self._process.write(json.dumps(request) + "\n")
        reply = self._await(lambda message: message.get("id") == self._sent, f"reply to {command}")
        if "error" in reply:
            raise Failure(f"{command}: {reply['error']['desc']}")
        return reply["return"]

    def await_event(self, name):
        """Waits for the next event of that name, which may have come already."""
        self._events[name] += 1
        return self._await(lambda m: m.get("event") == name, name, skip=self._events[name] - 1)

    def qemu_io(self, device, command):
        """Makes a request on a device's backend."""
        self("human-monitor-command", command_line=f'qemu-io -d {device} "{command}"')


class Guest(Console):
    def __init__(self, process, qmp):
        super().__init__(process)
        self.qmp = qmp


@contextmanager
def connect(cluster, socket):
    """The monitor on a Unix socket of the client node."""
    address = f"UNIX-CONNECT:{socket},retry=300,interval=0.1"
    with cluster.spawn(cluster.client, ["socat", "-", address]) as socat:
        yield Monitor(socat)


@contextmanager
def _start(cluster, options, stock):
    socket = f"/run/guest-{secrets.token_hex(4)}.qmp"
    command = [*qemu(accelerator(cluster)), "-qmp", f"unix:{socket},server=on,wait=off", *options]
    with cluster.spawn(cluster.client, command, stock=stock) as process, ExitStack() as stack:
        try:
            qmp = stack.enter_context(connect(cluster, socket))
        except Failure as failure:
            raise Failure(f"QEMU did not start:\n{process.errors()}") from failure
        yield Guest(process, qmp)
        process.send_signal(signal.SIGTERM)
        process.wait()


@contextmanager
def boot(cluster, options, *, stock=False):
    """Yields a `Guest` that is ready for scripts. `options` are QEMU's, and add the disks."""
    with _start(cluster, options, stock) as guest:
        guest.finish()
        yield guest


@contextmanager
def migrate(cluster, guest, options, *, stock=False):
    """Moves a running guest into a new QEMU, and yields it there."""
    address = f"unix:/run/guest-{secrets.token_hex(4)}.migration"
    with _start(cluster, [*options, "-incoming", "defer"], stock) as moved:
        moved.qmp("migrate-incoming", uri=address)
        guest.qmp("migrate-set-parameters", max_bandwidth=1 << 32, downtime_limit=2000)
        guest.qmp("migrate", uri=address)
        moved.qmp.await_event("RESUME")
        yield moved
