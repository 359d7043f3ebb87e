"""`why` on faults made on the real cluster. Each recording has calm seconds, then the fault."""

import time
from contextlib import contextmanager

import pytest

import faults
import load
from blkkin.bench import fio
from blkkin.bench.export import nbd_export, rbd_node
from loop_osd import on_loop_device
from osd_site import Site
from simulated import output, rows
from slow_osd import dispatch_delay, slow_disk, starved

pytestmark = pytest.mark.full

CALM_SECONDS, FAULT_SECONDS = 3, 6


class Scene(Site):
    """A filled image behind QEMU's export, and a steady load on it."""

    def __init__(self, cluster, recording):
        super().__init__(cluster)
        self.recording = recording

    def volume(self, data_pool="rbd"):
        return f"rbd/{self.image(data_pool)}"

    def running(self, target, **job):
        return load.running(self.cluster, target, **{"iodepth": 1} | job)

    def export(self, node, **options):
        return self.enter_context(nbd_export(self.cluster, node, **options))

    def why(self, fault, *options, target=None, seconds=FAULT_SECONDS, kernel=False, **job):
        """The findings, as an operator would get them while the fault lasts."""
        target = target or self.export(rbd_node(self.volume()))
        with self.running(target, **job):
            time.sleep(1)
            with self.recording(kernel=kernel) as store:
                faults.eventually(lambda: load.count(store, "traces"))
                time.sleep(CALM_SECONDS)
                with fault:
                    time.sleep(seconds)
                    print(store, output("why", store, *options))
                    return rows("why", store, *options)

    def bottleneck(self, pool):
        """Slows the primary, in calm times too. Otherwise the shared CPU would be the limit."""
        primary = self.groups(pool)[0]["acting_primary"]
        self.enter_context(dispatch_delay(self.cluster, primary, 0.002))
        return f"osd.{primary}"

    @contextmanager
    def during(self, *commands):
        """Ceph commands that need no undoing."""
        for command in commands:
            self.ceph(command)
        yield


@pytest.fixture
def scene(cluster, recording):
    with Scene(cluster, recording) as made:
        yield made


def verdict(findings, *keys):
    assert findings, "nothing stood out"
    return tuple(findings[0][key] for key in keys)


@pytest.mark.parametrize(
    "job", [{}, {"rw": "randrw", "iodepth": 16, "rate_iops": 0}], ids=["light", "busy"]
)
def test_a_healthy_cluster_blames_no_osd_or_host(scene, job):
    findings = scene.why(scene.during(), **job)
    assert [finding for finding in findings if finding["host"] or finding["service"]] == []


def test_slow_replica(scene):
    findings = scene.why(dispatch_delay(scene.cluster, 1, 0.01))
    assert verdict(findings, "stage", "host", "service") == ("osd.dispatch", "node2", "osd.1")
    assert {finding["service"] for finding in findings} <= {"osd.1", None}


def test_delay_on_one_link(scene):
    findings = scene.why(faults.link_delay(scene.cluster, "node3", 0.01))
    assert verdict(findings, "stage", "host", "peer_host", "cause") == (
        "msgr.network",
        "node3",
        None,
        None,
    )


def test_packet_loss_between_two_nodes(scene):
    findings = scene.why(faults.packet_loss(scene.cluster, "node1", 10, ["node3"]), seconds=10)
    expected = ("msgr.network", "node1", "node3", "msgr.retransmit")
    assert verdict(findings, "stage", "host", "peer_host", "cause") == expected


def test_deep_scrub(scene):
    pool = scene.pool(1)
    target = scene.export(rbd_node(scene.volume(pool)))
    scene.configure(osd_scrub_max_preemptions=0, osd_debug_deep_scrub_sleep=0.1)
    primary = scene.groups(pool)[0]["acting_primary"]
    findings = scene.why(scene.during(f"osd pool deep-scrub {pool}"), target=target, seconds=10)
    assert verdict(findings, "kind", "service", "cause") == ("wait", f"osd.{primary}", "osd.scrub")


def test_backfill(scene):
    # A log that no longer reaches back to the start rules out recovery from it.
    scene.configure(osd_min_pg_log_entries=5, osd_max_pg_log_entries=5, osd_pg_log_trim_min=1)
    pool = scene.pool(1)
    scene.ceph(f"osd pool set {pool} size 2")
    target = scene.export(rbd_node(scene.volume(pool)))
    scene.run(
        "rados", "-p", pool, "bench", 60, "write", "-b", "4K", "--max-objects=3000", "--no-cleanup"
    )
    scene.configure(
        osd_mclock_profile="high_recovery_ops",
        osd_mclock_override_recovery_settings="true",
        osd_recovery_max_active=16,
    )
    primary = scene.bottleneck(pool)
    backfill = scene.during(f"osd pool set {pool} size 3")
    findings = scene.why(backfill, target=target, seconds=10)
    assert verdict(findings, "service", "cause") == (primary, "osd.backfill")
    # The shard has two threads: one waits for the lock, and all else queues behind them.
    assert findings[0]["stage"] in ("osd.pg_lock", "osd.queue")


def test_noisy_neighbour_on_one_osd(scene):
    pool = scene.pool(1)
    quiet, noisy = scene.volume(pool), scene.volume(pool)
    target, neighbour = scene.export(rbd_node(quiet)), scene.export(rbd_node(noisy))
    primary = scene.bottleneck(pool)
    flood = scene.running(neighbour, iodepth=16, rate_iops=0)
    findings = scene.why(flood, "--volume", quiet, target=target)
    assert verdict(findings, "stage", "service", "cause") == (
        "osd.queue",
        primary,
        f"volume {noisy}",
    )


def test_noisy_neighbour_on_all_osds(scene):
    """It takes the CPU that all nodes share, so no one stage or place is the true one."""
    quiet, noisy = scene.volume(), scene.volume()
    target, neighbour = scene.export(rbd_node(quiet)), scene.export(rbd_node(noisy))
    flood = scene.running(neighbour, bs="256k", iodepth=16, rate_iops=0)
    findings = scene.why(flood, "--volume", quiet, target=target)
    assert verdict(findings, "cause") == (f"volume {noisy}",)


def test_slow_disk(scene):
    findings = scene.why(slow_disk(scene.cluster, 2, 15), iodepth=4)
    assert verdict(findings, "layer", "kind", "service") == ("bluestore", "device", "osd.2")


def test_the_kernel_shows_a_slow_disk(scene):
    with on_loop_device(scene.cluster, 2) as disk:
        findings = scene.why(disk.slowed(15), iodepth=4, kernel=True)
    assert verdict(findings, "stage", "service") == ("kernel.block_device", "osd.2")


def test_the_kernel_shows_an_osd_that_lacks_cpu(scene):
    findings = scene.why(starved(scene.cluster, 1), iodepth=4, kernel=True)
    assert verdict(findings, "stage", "service") == ("kernel.runnable", "osd.1")


def test_qemu_throttling(scene):
    node = {"driver": "throttle", "throttle-group": "limit", "file": rbd_node(scene.volume())}
    target = scene.export(node, arguments=["--object", "throttle-group,id=limit,x-iops-total=30"])
    findings = scene.why(scene.during(), target=target, seconds=1, iodepth=4)
    assert verdict(findings, "stage", "host") == ("qemu.throttle", "client")


def test_rbd_qos_limit(scene):
    volume = scene.volume()
    scene.run("rbd", "config", "image", "set", volume, "rbd_qos_iops_limit", 30)
    findings = scene.why(
        scene.during(), target=scene.export(rbd_node(volume)), seconds=1, iodepth=4
    )
    assert verdict(findings, "stage", "host") == ("rbd.qos_wait", "client")


def test_many_writers_on_one_object(scene):
    volume = scene.volume()
    writers = scene.running(scene.export(rbd_node(volume)), size="256k", iodepth=16, rate_iops=0)
    findings = scene.why(writers, target=scene.export(rbd_node(volume)), size="256k")
    assert verdict(findings, "kind", "cause") == ("wait", f"object {scene.first_object(volume)}")


def test_copy_on_write_on_a_fresh_clone(scene, make_image):
    parent = make_image("64M", "--object-size=512K")
    clone = f"{parent}-clone"
    fio.run(scene.cluster, scene.export(rbd_node(parent)) | {"rw": "write", "bs": "1M"})
    scene.run("rbd", "snap", "create", f"{parent}@base")
    scene.run("rbd", "clone", "--rbd-default-clone-format=2", f"{parent}@base", clone)
    with Scene(scene.cluster, scene.recording) as inner:
        inner.callback(scene.run, "rbd", "rm", "--no-progress", clone)
        target = inner.export(rbd_node(clone))
        with scene.recording() as store:
            fio.run(scene.cluster, target | {"rw": "randwrite", "rate_iops": 40, "number_ios": 200})
    scene.close()
    assert verdict(rows("why", store), "stage", "host") == ("rbd.copyup", "client")


def test_stopped_osd(scene):
    findings = scene.why(load.frozen(scene.cluster, "node2", "ceph-osd@1"), iodepth=4)
    assert verdict(findings, "host", "service", "cause") == (
        "node2",
        "osd.1",
        "no answer from osd.1",
    )
