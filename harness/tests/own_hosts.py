"""Other people's hosts: bare nodes, reached through an inventory as a user with sudo."""

from contextlib import contextmanager

import pytest

from blkkin import host
from blkkin.cluster import nodes
from blkkin.cluster.local import LocalCluster
from blkkin.cluster.site import NODES, STORAGE
from spare import spare_site

INVENTORY = """\
client ansible_host={client}
node1 ansible_host={node1}
node2 ansible_host={node2}
node3 ansible_host={node3}

[clients]
client
node3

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

ADMIN_KEY = "/etc/ceph/ceph.client.admin.keyring"

CEPH_CONF = """\
[global]
fsid = 5e1f0000-0000-4000-8000-000000000001
mon_host = v2:{node1}:3300
auth_allow_insecure_global_id_reclaim = false
mon_data_avail_warn = 1
mon_data_avail_crit = 0
osd_mclock_skip_benchmark = true
osd_pool_default_pg_autoscale_mode = off
bluestore_block_size = 1G
bluestore_debug_enforce_settings = ssd

[osd]
admin_socket = /run/ceph/storage-$id.socket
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
find /etc /opt /usr/local -type d
find /etc /opt /usr/local /var/lib/blkkin* \\( -type f -o -type l \\) 2>/dev/null |
    grep -Ev '^/etc/(.*-|mtab|ld.so.cache|\\.pwd.lock)$' | xargs sha256sum || true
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

    def files(self):
        """Settings, programs and packages, as a set of lines."""
        return {f"{node}: {line}" for node in NODES for line in self.sh(node, FILES).splitlines()}

    def make_ceph_by_hand(self):
        """With the pool `vms`. node1 has osd.0 and osd.3, and only it and client an admin key."""
        for node in NODES:
            self.sh(node, "cat >/etc/ceph/ceph.conf", CEPH_CONF.format(**self.names))
        self.sh("node1", MONITOR_BY_HAND)
        key = self.sh("node1", f"cat {ADMIN_KEY}")
        for node in NODES:
            self.sh(node, f"cat >{ADMIN_KEY}", key)
        for node in (*STORAGE, "node1"):
            self.sh(node, OSD_BY_HAND)
        for node in ("node2", "node3"):
            self.sh(node, f"rm {ADMIN_KEY}")
        self.sh("client", "ceph osd pool create vms 16 && rbd pool init vms")


@contextmanager
def bare_hosts(folder):
    with pytest.MonkeyPatch.context() as patch, spare_site() as site:
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        nodes.boot(site)
        hosts = Hosts(site, folder)
        try:
            for node in NODES:
                hosts.sh(node, ADD_USER)
            yield hosts
        finally:
            for socket in site.state.glob("deploy-*"):
                host.run(["ssh", "-O", "exit", "-S", socket, "node"])
