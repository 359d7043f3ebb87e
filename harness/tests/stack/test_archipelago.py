"""Archipelago under QEMU and on RADOS. `archipelago/tests` has the tests of the daemons alone."""

import json
import secrets
import signal
import time
from contextlib import nullcontext

import pytest

from blkkin.bench import fio
from blkkin.bench.archipelago import ROLES, Instance
from blkkin.bench.export import nbd_export
from blkkin.errors import Failure
from blkkin.paths import PROJECT
from guest import LIBVIRT_SANDBOX, boot, connect, migrate
from qemu_traces import blockdev

VERIFIED = {"rw": "randwrite", "bsrange": "512-128k", "verify": "crc32c", "verify_state_save": 0}
# QEMU's NBD server takes 16 requests from each connection.
DEPTH_32 = {"iodepth": 16, "numjobs": 2, "size": "14m", "offset_increment": "14m"}


@pytest.fixture(scope="module", params=["archipelago", "archipelago-file"])
def daemons(cluster, request):
    with Instance(cluster, request.param).running() as instance:
        yield instance


@pytest.fixture
def volume(daemons):
    with daemons.volume("test-", "--size=32") as name:
        yield name


def test_both_syntaxes_reach_one_volume(daemons):
    volume = f"test-{secrets.token_hex(4)}"
    file = f"{daemons.file_name(volume)}:vport=501:mport=1001"
    options = f"driver=raw,file.driver=archipelago,file.volume={volume},file.segment={daemons.name}"
    daemons.run("qemu-img", "create", "-q", file, "9M")
    try:
        daemons.run("qemu-img", "resize", "-q", "-fraw", file, "+1M")
        daemons.run("qemu-io", "-fraw", "-cwrite -P7 3000001 7M", file)
        daemons.run("qemu-io", "--image-opts", "-cread -P7 3000001 7M", "-cread -P0 0 2M", options)
        found = json.loads(daemons.run("qemu-img", "info", "--output=json", file))
        assert found["virtual-size"] == 10 << 20
        with pytest.raises(Failure, match="not open on this host"):
            daemons.vlmc("close", volume)
    finally:
        daemons.vlmc("remove", volume)


def test_qemu_says_what_is_wrong(daemons, volume):
    other = Instance(daemons.cluster, daemons.path, traced=False)
    daemons.vlmc("snapshot", volume, f"{volume}-snapshot")
    with other.running():
        for arguments, complaint in (
            ([daemons.file_name("nothing")], "no volume nothing"),
            ([daemons.file_name(f"{volume}-snapshot")], "snapshot is read-only"),
            ([f"archipelago:{volume}/segment=nothing"], "are the daemons running"),
            ([f"archipelago:{volume}/segmnet=other"], "'segmnet=other' is not"),
            ([f"archipelago:{volume}/mport=7:segment={daemons.name}"], "serves port 7"),
            ([other.file_name(volume)], "another build"),
        ):
            with pytest.raises(Failure, match=complaint):
                daemons.run("qemu-io", "-fraw", "-cread 0 512", *arguments)
    daemons.vlmc("remove", f"{volume}-snapshot")


def test_fio_verifies_at_depth_32_while_daemons_are_killed(cluster, daemons, volume):
    timed = {"time_based": 1, "runtime": 5, "verify_backlog": 64}
    with nbd_export(cluster, daemons.node(volume)) as export:
        command = fio.command({**export, **VERIFIED, **DEPTH_32, **timed})
        with cluster.spawn(cluster.client, command) as process:
            for role in ROLES:
                time.sleep(0.5)
                daemons.run("systemctl", "kill", "--signal=KILL", daemons.unit(role))
            jobs = json.loads(process.wait(300))["jobs"]
    assert [job["error"] for job in jobs] == [0, 0]
    assert all(job["read"]["io_bytes"] for job in jobs)


def test_killing_qemu_loses_no_acknowledged_write(daemons, volume):
    file, cluster = daemons.file_name(volume), daemons.cluster
    for pattern in (1, 2, 3):
        writes = [f"-caio_write -P{pattern} {number * 64}k 64k" for number in range(500)]
        command = ["stdbuf", "-oL", "qemu-io", "-fraw", *writes, "-csleep 100000", file]
        with cluster.spawn(cluster.client, command) as qemu:
            while "wrote" not in qemu.output():
                assert qemu.poll() is None, qemu.errors()
                time.sleep(0.01)
            qemu.send_signal(signal.SIGKILL)
            qemu.wait(check=False)
            lines = qemu.output().split("\n")[:-1]
        offsets = [line.split()[-1] for line in lines if line.startswith("wrote 65536/65536")]
        reads = [f"-cread -q -P{pattern} {offset} 64k" for offset in offsets]
        assert reads and not daemons.run("qemu-io", "-fraw", *reads, "-cread -q 0 32M", file)


def test_an_inactive_disk_leaves_the_lock_to_a_migrations_other_end(cluster, daemons, volume):
    socket = f"/run/{volume}.qmp"
    monitor = ["--chardev", f"socket,id=qmp,path={socket},server=on,wait=off", "--monitor", "qmp"]
    disk = json.dumps({"node-name": "disk", **daemons.node(volume), "active": False})
    with (
        cluster.spawn(cluster.client, ["qemu-storage-daemon", "--blockdev", disk, *monitor]),
        connect(cluster, socket) as qmp,
    ):
        for _ in range(2):
            with pytest.raises(Failure, match="is not locked"):
                daemons.vlmc("unlock", volume)
            qmp("blockdev-set-active", node_name="disk", active=True)
            qmp("blockdev-set-active", node_name="disk", active=False)
        qmp("blockdev-set-active", node_name="disk", active=True)
        assert daemons.vlmc("unlock", volume) == "Volume unlocked\n"


def guest_options(daemons, volume):
    return [
        *("-sandbox", LIBVIRT_SANDBOX, "-object", "iothread,id=io"),
        *blockdev("disk", daemons.node(volume)),
        *("-device", "virtio-blk-pci,drive=disk,serial=disk,iothread=io"),
    ]


FILL_EXT4 = """
mke2fs -q -t ext4 $(disk disk) && mkdir -p /mnt && mount -t ext4 $(disk disk) /mnt
fio --name=files --directory=/mnt --nrfiles=40 --size=8m --rw=randwrite --fsync=64 \\
    --verify=crc32c --verify_state_save=0 >/dev/null
cat /mnt/files.* | md5sum
"""
CHECK_EXT4 = """
e2fsck -fn $(disk disk) >/dev/null 2>&1
mkdir -p /mnt && mount -t ext4 -o ro $(disk disk) /mnt && cat /mnt/files.* | md5sum
"""


@pytest.mark.parametrize("moves", [False, pytest.param(True, marks=pytest.mark.full)])
def test_an_ext4_guest_passes_fsck(cluster, daemons, volume, moves):
    options = guest_options(daemons, volume)
    finish = f"umount /mnt\n{CHECK_EXT4}"
    with boot(cluster, options) as guest:
        written = guest.run(FILL_EXT4)
        with migrate(cluster, guest, options) if moves else nullcontext(guest) as running:
            assert running.run(finish).split() == written.split()


@pytest.fixture
def pools(cluster):
    names = [f"test-archipelago-{secrets.token_hex(4)}-{kind}" for kind in ("maps", "blocks")]
    for name in names:
        cluster.run("client", ["ceph", "osd", "pool", "create", name, "2"])
        cluster.run("client", ["ceph", "osd", "pool", "application", "enable", name, "archipelago"])
    yield names
    for name in names:
        cluster.run(
            "client", ["ceph", "osd", "pool", "rm", name, name, "--yes-i-really-really-mean-it"]
        )


QUICK = "test_reference or test_damage or racing or rados or outlasts"


@pytest.mark.parametrize(
    "selection",
    [
        pytest.param(QUICK, id="quick"),
        pytest.param(f"not ({QUICK})", id="rest", marks=pytest.mark.full),
    ],
)
def test_the_daemons_own_suite_passes_on_rados(cluster, pools, selection):
    folder = f"/tmp/{pools[0]}"
    cluster.send("client", PROJECT / "archipelago/tests", folder)
    settings = [
        f"ARCHIPELAGO_POOLS={','.join(pools)}",
        "ARCHIPELAGO_PROGRAMS=/opt/blkkin/archipelago/bin",
        "ARCHIPELAGO_LIBRARY=/opt/blkkin/lib/libarchipelago.so.1",
    ]
    suite = ["python3", "-m", "pytest", "-q", "--tb=short", folder, "-k", selection]
    try:
        # Its report goes where a failure shows it.
        cluster.run("client", ["sh", "-c", 'env "$@" >&2', "sh", *settings, *suite], timeout=900)
    finally:
        cluster.run("client", ["rm", "-r", folder])
