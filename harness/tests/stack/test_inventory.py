"""Other people's hosts: bare nodes, reached through an inventory as a user with sudo."""

import json
import os
import re

import pytest

from blkkin import cluster as clusters
from blkkin import host
from blkkin.cluster import nodes
from blkkin.cluster.local import LocalCluster
from blkkin.cluster.site import NODES, STORAGE
from blkkin.store import open_store
from command import blkkin, play, table
from faults import eventually
from spare import spare_site, verifying_load

pytestmark = pytest.mark.full

INVENTORY = """\
client ansible_host={client}
node1 ansible_host={node1}
node2 ansible_host={node2}
node3 ansible_host={node3}

[clients]
client

[collector]
client

[monitors]
node1

[osds]
node[1:3]

[all:vars]
ansible_user=deploy
ansible_ssh_private_key_file={state}/key
ansible_ssh_common_args=-o UserKnownHostsFile={state}/known_hosts -o ControlPath={state}/deploy-%h
"""

ADD_USER = """
useradd --create-home --password '*' deploy
cp -r /root/.ssh /home/deploy && chown -R deploy: /home/deploy
echo 'deploy ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/deploy
"""

CEPH_CONF = """\
[global]
fsid = 5e1f0000-0000-4000-8000-000000000001
mon_host = v2:{node1}:3300
auth_allow_insecure_global_id_reclaim = false
mon_data_avail_warn = 1
mon_data_avail_crit = 0
osd_mclock_skip_benchmark = true
bluestore_block_size = 1G
"""

MONITOR_BY_HAND = """
cd /etc/ceph
ceph-authtool -C ceph.client.admin.keyring -g -n client.admin \
    --cap mon 'allow *' --cap osd 'allow *' --cap mgr 'allow *'
ceph-authtool -C /tmp/keys -g -n mon. --import-keyring ceph.client.admin.keyring
monmaptool --create --addv alpha "[$(ceph-conf mon_host)]" --fsid "$(ceph-conf fsid)" /tmp/map
ceph-mon --mkfs -i alpha --monmap /tmp/map --keyring /tmp/keys
chown -R ceph: /var/lib/ceph /var/log/ceph
systemctl start ceph-mon@alpha
install -d /var/lib/ceph/mgr/ceph-alpha
ceph auth get-or-create mgr.alpha mon 'allow profile mgr' osd 'allow *' \
    -o /var/lib/ceph/mgr/ceph-alpha/keyring
systemctl start ceph-mgr@alpha
"""

OSD_BY_HAND = """
uuid=$(cat /proc/sys/kernel/random/uuid)
id=$(ceph osd new $uuid)
install -d -o ceph /srv/osds/$id
ln -s /srv/osds/$id /var/lib/ceph/osd/ceph-$id
ceph auth get-or-create osd.$id mon 'allow profile osd' mgr 'allow profile osd' osd 'allow *' \
    -o /srv/osds/$id/keyring
ceph-osd --mkfs -i $id --osd-uuid $uuid --setuser ceph --setgroup ceph
systemctl start ceph-osd@$id
"""

FILES = """
find /etc /opt /usr/local /var/lib/blkkin* \\( -type f -o -type l \\) 2>/dev/null |
    grep -Ev '^/etc/(.*-|mtab|ld.so.cache|\\.pwd.lock)$' | sort | xargs sha256sum || true
dpkg-query --show
"""


class Hosts:
    def __init__(self, site, folder):
        self.local = LocalCluster(site)
        self.names = {name: site.address(name) for name in NODES} | {"state": site.state}
        self.inventory = folder / "hosts.ini"
        self.describe("")

    def describe(self, variables):
        self.inventory.write_text(INVENTORY.format(**self.names) + variables)

    def sh(self, node, script, input=None):
        return self.local.run(node, ["sh", "-ec", script], stock=True, input=input, timeout=600)


@pytest.fixture
def hosts(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with spare_site() as site:
        nodes.boot(site)
        hosts = Hosts(site, tmp_path)
        try:
            for node in NODES:
                hosts.sh(node, ADD_USER)
            yield hosts
        finally:
            for socket in site.state.glob("deploy-*"):
                host.run(["ssh", "-O", "exit", "-S", socket, "node"])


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


def test_into_a_cluster_that_exists_and_out_again(hosts, tmp_path):
    for node in NODES:
        hosts.sh(node, "cat >/etc/ceph/ceph.conf", CEPH_CONF.format(**hosts.names))
    hosts.sh("node1", MONITOR_BY_HAND)
    key = hosts.sh("node1", "cat /etc/ceph/ceph.client.admin.keyring")
    for node in NODES:
        hosts.sh(node, "cat >/etc/ceph/ceph.client.admin.keyring", key)
    for node in ("node1", *STORAGE):
        hosts.sh(node, OSD_BY_HAND)
    hosts.sh("client", "ceph osd pool create vms 8 && rbd pool init vms")
    hosts.sh("client", "rbd create --size 16M vms/busy && rbd create --size 16M vms/disk")
    before = {node: hosts.sh(node, FILES) for node in NODES}

    with verifying_load(hosts.local, "vms/busy", stock=True):
        refusal = blkkin("up", "--no-build", "-i", hosts.inventory, status=1).stderr
        assert "set blkkin_ceph to false" in refusal
        hosts.describe("blkkin_ceph=false\n")
        blkkin("doctor", "-i", hosts.inventory)
        blkkin("up", "--no-build", "-i", hosts.inventory)
        play("switch.yml", hosts.inventory, "-ebuild=patched", "-eosd_ids=0")
        play("switch.yml", hosts.inventory, "-ebuild=patched")
        assert traced_hosts(hosts, "vms/disk", tmp_path / "recording") == set(STORAGE)
        play("remove.yml", hosts.inventory, "-eremoval_keep_traces=false")

    assert {node: hosts.sh(node, FILES) for node in NODES} == before
    assert clusters.running(hosts.inventory) is None
    eventually(lambda: "8 active+clean" in hosts.sh("client", "ceph pg stat"))
    assert "noout" not in hosts.sh("client", "ceph osd dump")


def test_removal_leaves_hosts_without_ceph_as_they_were(hosts):
    before = {node: hosts.sh(node, FILES) for node in NODES}
    hosts.describe("blkkin_ceph=false\n")
    blkkin("up", "--no-build", "-i", hosts.inventory)
    play("remove.yml", hosts.inventory, "-eremoval_keep_traces=false")
    assert {node: hosts.sh(node, FILES) for node in NODES} == before
    assert clusters.running(hosts.inventory) is None
