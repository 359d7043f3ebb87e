"""site.yml, remove.yml and `doctor` on other people's hosts. test_rollout.py has their Ceph."""

import json
import os
import re

import pytest

from blkkin import cluster as clusters
from blkkin import host
from blkkin.cluster.site import STORAGE
from blkkin.store import open_store
from command import blkkin, play, table
from own_hosts import bare_hosts

pytestmark = pytest.mark.full


@pytest.fixture
def hosts(tmp_path):
    with bare_hosts(tmp_path) as made:
        yield made


def traced_hosts(hosts, image, out):
    """The OSDs' hosts in a recording of one write."""
    blkkin("trace", "start", "--sample", "all", "--out", out, "-i", hosts.inventory)
    write = ["qemu-io", "-f", "raw", "-t", "none", "-c", "write 0 4k", f"rbd:{image}"]
    blkkin("exec", "-i", hosts.inventory, "client", "--", *write)
    blkkin("trace", "stop", "-i", hosts.inventory)
    with open_store(out) as store:
        rows = store.rows(
            "select distinct s.host from spans s join traces t using (trace_key) "
            f"where volume = '{image}' and op = 'write' and state = 'complete' "
            "and layer = 'bluestore'"
        )
    return {row["host"] for row in rows}


def test_a_new_cluster_on_devices_with_two_networks(hosts, tmp_path, request):
    for number, node in enumerate(STORAGE):
        hosts.sh(node, f"ip address add 198.18.0.{number + 1}/24 dev host0")
        for name in ("sdy", "sdz"):
            file = tmp_path / f"{node}-{name}"
            host.run(["truncate", "--size=2G", file])
            loop = host.run(["losetup", "--find", "--show", file]).strip()
            file.unlink()
            request.addfinalizer(lambda loop=loop: host.run(["losetup", "--detach", loop]))
            device = os.stat(loop).st_rdev
            hosts.sh(node, f"mknod /dev/{name} b {os.major(device)} {os.minor(device)}")
    settings = {"global": {"osd_mclock_skip_benchmark": "true", "mon_data_avail_crit": 0}}
    hosts.describe(
        "ceph_osd_devices=/dev/sdy, /dev/sdz\nceph_cluster_network=198.18.0.0/24\n"
        f"ceph_settings={settings}\n"
    )

    hosts.sh("node2", "mke2fs -q /dev/sdz")
    findings = table("doctor", "-i", hosts.inventory, status=1)
    (problem,) = [row for row in findings if row["result"] == "problem"]
    assert (problem["where"], problem["finding"][:19]) == ("node2", "/dev/sdz holds ext2")
    hosts.sh("node2", "wipefs --all /dev/sdz")

    blkkin("up", "--no-build", "-i", hosts.inventory)
    osds = json.loads(hosts.sh("client", "ceph osd dump -fjson"))["osds"]
    assert [osd["cluster_addr"][:9] for osd in osds] == ["198.18.0."] * 6
    hosts.sh("client", "rbd create --size 16M rbd/disk")
    assert traced_hosts(hosts, "rbd/disk", tmp_path / "recording") == set(STORAGE)
    assert re.findall(r"changed=(\d+)", play("site.yml", hosts.inventory)) == ["0"] * 4


def test_doctor_recognises_what_is_not_supported(hosts):
    hosts.describe("blkkin_ceph=false\n")
    daemon = "/var/lib/ceph/5e1f0000-0000-4000-8000-000000000001/osd.0"
    hosts.sh("node1", f"mkdir -p {daemon} && touch {daemon}/unit.run")
    hosts.sh("node2", "mkdir /var/lib/rook")
    version = "/^Package: ceph-osd$/,/^$/ s/^Version: .*/Version: 19.2.1-1/"
    hosts.sh("node3", f"sed -i '{version}' /var/lib/dpkg/status")
    findings = table("doctor", "-i", hosts.inventory, status=1)
    problems = {row["where"]: row["finding"] for row in findings if row["result"] == "problem"}
    assert problems.keys() == set(STORAGE)
    assert problems["node1"].startswith("cephadm runs Ceph here")
    assert problems["node2"].startswith("Rook runs Ceph here")
    assert "this host has 19.2.1" in problems["node3"]


def test_removal_leaves_hosts_without_ceph_as_they_were(hosts):
    before = hosts.files()
    hosts.describe("blkkin_ceph=false\n")
    blkkin("up", "--no-build", "-i", hosts.inventory)
    play("remove.yml", hosts.inventory, "-eremoval_keep_traces=false")
    assert hosts.files() == before
    assert clusters.running(hosts.inventory) is None
