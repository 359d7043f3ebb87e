"""A running VM moves to the patched QEMU, and back."""

import pytest

from blkkin.store import open_store
from guest import LIBVIRT_SANDBOX, boot, migrate
from qemu_traces import assert_whole, blockdev, traces, uncached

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


@pytest.mark.full
def test_a_guest_migrates_from_stock_to_patched_and_back(cluster, recording, make_image):
    options = [
        *("-name", "guest=domain", "-sandbox", LIBVIRT_SANDBOX),
        *blockdev("node", uncached(make_image())),
        *("-device", "virtio-blk-pci,id=virtio-disk0,drive=node,serial=data"),
    ]
    with recording("all") as folder, boot(cluster, options, stock=True) as first:
        first.run(f"touch /tmp/rounds\n{VERIFY_UNTIL_TOLD}{TWO_MORE_ROUNDS}")
        with migrate(cluster, first, options) as patched:
            patched.run(TWO_MORE_ROUNDS)
            with migrate(cluster, patched, options, stock=True) as last:
                rounds = last.run(f"{TWO_MORE_ROUNDS}touch /tmp/stop; cat /tmp/rounds")
    assert set(rounds.split()) == {"passed"}
    with open_store(folder) as store:
        found = traces(store, "op IN ('read', 'write')")
    assert {(trace["vm"], trace["disk"]) for trace in found} == {("domain", "virtio-disk0")}
    assert_whole(found, "qemu.virtio_blk")
