"""Debian's libvirt on two bare hosts, with the test guest as the domain `web`."""

import shutil
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

from blkkin import host
from blkkin.build import builder, root
from guest import Guest

HYPERVISORS = ("client", "node3")

_PACKAGES = """
    apparmor libvirt-clients libvirt-daemon libvirt-daemon-driver-qemu libvirt-daemon-driver-secret
    libvirt-daemon-log
""".split()  # noqa: SIM905

# Containers share their hardware's id, and may not make device nodes or device filters.
_INSTALL = """
printf '#!/bin/sh\\nexit 101\\n' | install /dev/stdin /usr/sbin/policy-rc.d
DEBIAN_FRONTEND=noninteractive dpkg --install /var/tmp/libvirt/*.deb 2>&1
rm /usr/sbin/policy-rc.d
echo 'host_uuid = "{host}"' >>/etc/libvirt/libvirtd.conf
printf 'namespaces = []\\ncgroup_controllers = []\\n' >>/etc/libvirt/qemu.conf
systemctl daemon-reload
systemctl start libvirtd.socket virtlogd.socket
echo "<secret><uuid>{secret}</uuid><usage type='ceph'><name>vms</name></usage></secret>" |
    virsh secret-define /dev/stdin
virsh secret-set-value {secret} --base64 {key} 2>&1
"""


def _download(hosts, folder):
    """The nodes reach no mirror, so the build root fetches what they lack."""
    (folder / "partial").mkdir()
    shutil.copy(hosts.local.site.state / "image/var/lib/dpkg/status", folder)
    inside = root.inside(folder)
    root.run("apt-get", "-qq", "update")
    root.run(
        *("apt-get", "-qq", "--download-only", "--no-install-recommends"),
        *(f"-oDir::State::status={inside}/status", f"-oDir::Cache::archives={inside}"),
        *("-oAPT::Sandbox::User=root", "install", *_PACKAGES),
    )


def install(hosts):
    """Each can then reach the other as root, and the pool `vms` with a key of its own."""
    create = "ceph auth get-or-create-key client.vms mon 'profile rbd' osd 'profile rbd pool=vms'"
    key, secret = hosts.sh("client", create).strip(), uuid.uuid4()
    with tempfile.TemporaryDirectory(dir=root.WORK) as scratch:
        packages, guest = Path(scratch, "packages"), Path(scratch, "guest")
        packages.mkdir()
        _download(hosts, packages)
        host.run(["dpkg-deb", "--extract", builder.PACKAGES / "blkkin-guest.deb", guest])
        for node in HYPERVISORS:
            hosts.local.send(node, packages, "/var/tmp/libvirt")
            hosts.local.send(node, guest / "opt/blkkin/guest", "/srv/guest")
            hosts.local.send(node, hosts.local.site.state / "key", "/root/.ssh/id_ed25519")
            known = "cat >/root/.ssh/known_hosts"
            hosts.sh(node, known, _host_keys(hosts))
            hosts.sh(node, _INSTALL.format(host=uuid.uuid4(), secret=secret, key=key))


def _host_keys(hosts):
    key = "cat /etc/ssh/ssh_host_ed25519_key.pub"
    return "".join(f"{node} {hosts.sh(node, key)}" for node in HYPERVISORS)


@contextmanager
def console(hosts, node):
    """The guest, while it runs on that node."""
    with hosts.local.spawn(node, ["socat", "-", "UNIX:/run/web.console"], stock=True) as socat:
        yield Guest(socat, qmp=None)


def start(hosts, script):
    """Boots the domain on client's stock QEMU, and runs a script in it."""
    definition = (Path(__file__).parent / "stack/programs/domain.xml").read_text()
    hosts.sh("client", "rbd create --size 16M vms/web")
    hosts.sh("client", "virsh define /dev/stdin && virsh start --paused web", definition)
    with console(hosts, "client") as guest:
        hosts.sh("client", "virsh resume web")
        guest.finish()
        guest.run(script)
