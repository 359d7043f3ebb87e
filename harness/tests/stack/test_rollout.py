"""docs/rollout.md, word for word, on a Ceph cluster that was set up by hand and serves a VM."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import hypervisors
from apparmor import FileRules
from blkkin import cluster as clusters
from blkkin.paths import PROJECT
from blkkin.store import open_store
from command import blkkin, environment, play, table
from faults import eventually
from guest import LIBVIRT_SANDBOX, TWO_MORE_ROUNDS, VERIFY_UNTIL_TOLD
from own_hosts import bare_hosts
from qemu_traces import assert_whole, traces
from slow_osd import slow_disk
from spare import verifying_load

pytestmark = pytest.mark.full

CEPH_SETTINGS = """
ceph config dump; ceph auth ls 2>&1; ceph osd crush dump; ceph osd pool ls
ceph osd dump -fjson | jq '.flags, (.osds[] | [.osd, .state, .weight])'
"""
UNAVAILABLE = "sed -n '/failed.*inactive.*PG_AVAILABILITY/p' /var/log/ceph/ceph.log"
COMPILE = "apparmor_parser --skip-kernel-load --skip-cache -D dfa-states /etc/apparmor.d/{} 2>&1"


def follow(hosts, step):
    """Runs the commands under one numbered heading, and returns what they printed.

    The test run has built the packages already, and has its own names for the hypervisors.
    Without a terminal `top` ends at once, so a pause stands for watching it.
    """
    manual = (PROJECT / "docs/rollout.md").read_text()
    section = manual.split(f"\n## {step}. ")[1].split("\n## ")[0]
    script = "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
    script = script.replace("sudo ./blkkin build\n", "")
    script = script.replace("./blkkin top", "sleep 6; ./blkkin top")
    for number, node in enumerate(hypervisors.HYPERVISORS, 1):
        script = script.replace(f"hypervisor{number}", node)
    checkout = hosts.inventory.parent
    for name in ("blkkin", "ansible"):
        if not (checkout / name).exists():
            (checkout / name).symlink_to(PROJECT / name)
    done = subprocess.run(
        ["sh", "-exc", script],
        cwd=checkout,
        env=environment(
            LC_ALL="C.UTF-8", PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        ),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=1200,
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr
    return done.stdout


def builds(hosts):
    return {row["service"]: row["detail"] for row in table("status", "-i", hosts.inventory)}


def install(hosts):
    refusal = blkkin("up", "--no-build", "-i", hosts.inventory, status=1).stderr
    assert "set blkkin_ceph to false" in refusal
    hosts.describe("blkkin_ceph=false\n")
    assert follow(hosts, 1).count("It can take the packages") == 4
    follow(hosts, 2)


def switch_osds(hosts):
    dry_run, canary, rest = (
        re.findall(r"Restart osd\.(\d)\]|To restart: (.*)\"", run)
        for run in follow(hosts, 3).split("PLAY RECAP")[:3]
    )
    assert [named for _, named in dry_run] == ["osd.0, osd.3", "osd.1", "osd.2"]
    assert [osd for osd, _ in canary if osd] == ["0"]
    assert [osd for osd, _ in rest if osd] == ["3", "1", "2"]
    seen = builds(hosts)
    assert {seen[f"ceph-osd@{osd}"] for osd in range(4)} == {"patched"}
    assert seen["VM web"] == "stock: cannot be traced"


def trace_at_the_osds(hosts):
    with slow_disk(hosts.local, 1, 50):
        printed = follow(hosts, 4)
    print(printed)
    live, _, diagnosis = printed.partition("\n1. ")
    assert "vms/busy" in live
    assert "on osd.1 (node2)" in diagnosis.splitlines()[0]
    finding = table("why", hosts.inventory.with_name("from-osds"))[0]
    assert {"vms/busy", "vms/web"} <= set(finding["volumes"])


def move_the_vm(hosts):
    print(follow(hosts, 5))
    assert builds(hosts)["VM web"] == "patched"
    assert LIBVIRT_SANDBOX in hosts.sh("node3", "pgrep -af guest=we[b]")
    with hypervisors.console(hosts, "node3") as guest:
        guest.run(TWO_MORE_ROUNDS)
    with open_store(clusters.running(hosts.inventory).store) as store:
        found = traces(store, "op IN ('read', 'write') AND state <> 'in_flight' AND NOT root_only")
    names = {(trace["vm"], trace["disk"], trace["volume"]) for trace in found}
    assert names == {("web", "virtio-disk0", "vms/web")}
    assert_whole(found, "qemu.virtio_blk")


def check_apparmor(hosts):
    """The compiled rules cover all of ours and LTTng's that the traced QEMU has mapped."""
    blkkin("trace", "start", "-i", hosts.inventory)
    maps = hosts.sh("node3", "cat /proc/$(cat /run/libvirt/qemu/web.pid)/maps")
    blkkin("trace", "stop", "-i", hosts.inventory)
    mapped = re.findall(r" (r...) .* (/\S*(?:blkkin|lttng|-ust-)\S*)", maps)
    assert {"/opt/blkkin/lib/blkkin/lttng.so", "/dev/shm/lttng-ust-wait-8"} <= {
        path for _, path in mapped
    }
    rules = FileRules(hosts.sh("node3", COMPILE.format("libvirt/TEMPLATE.qemu")))
    for mode, path in mapped:
        needed = {"r", *"m" * ("x" in mode), *"w" * (mode == "rw-s")}
        assert needed <= rules.access(path), path
    for path in hosts.sh("node3", "ls /etc/blkkin/control /run/lttng/lttng-ust-sock-*").split():
        assert "r" in rules.access(path), path
    assert not rules.access("/etc/blkkin/tls/key")
    daemon = FileRules(hosts.sh("node3", COMPILE.format("usr.sbin.libvirtd")))
    assert "x" in daemon.access("/opt/blkkin/qemu/bin/qemu-system-x86_64")


def remove(hosts):
    refusal = play("remove.yml", hosts.inventory, status=2)
    assert "runs patched code" in refusal
    assert "The domain web could not start" in refusal
    follow(hosts, 6)
    assert hosts.sh("client", "find /var/lib/blkkin -name '*.parquet'")
    play("remove.yml", hosts.inventory, "-eremoval_keep_traces=false")


def test_into_a_cluster_that_exists_and_out_again(tmp_path):
    with bare_hosts(tmp_path) as hosts:
        hosts.make_ceph_by_hand()
        hosts.sh("client", "rbd create --size 16M vms/busy")
        hypervisors.install(hosts)
        hypervisors.start(hosts, f"touch /tmp/rounds\n{VERIFY_UNTIL_TOLD}")
        files, settings = hosts.files(), hosts.sh("client", CEPH_SETTINGS)
        unavailable = hosts.sh("node1", UNAVAILABLE)

        with verifying_load(hosts.local, "vms/busy", stock=True):
            for step in (install, switch_osds, trace_at_the_osds, move_the_vm, check_apparmor):
                step(hosts)
            remove(hosts)

        with hypervisors.console(hosts, "client") as guest:
            assert set(guest.run(f"{TWO_MORE_ROUNDS}cat /tmp/rounds").split()) == {"passed"}
        assert hosts.files() == files
        assert hosts.sh("client", CEPH_SETTINGS) == settings
        assert clusters.running(hosts.inventory) is None
        eventually(lambda: "16 active+clean" in hosts.sh("client", "ceph pg stat"))
        # Ceph's word for placement groups that serve no requests.
        assert hosts.sh("node1", UNAVAILABLE) == unavailable
