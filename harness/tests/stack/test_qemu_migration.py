"""A running VM moves to the patched QEMU, and back."""

import pytest

from blkkin.store import open_store
from guest import LIBVIRT_SANDBOX, TWO_MORE_ROUNDS, VERIFY_UNTIL_TOLD, boot, migrate
from qemu_traces import assert_whole, blockdev, traces, uncached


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
