"""Booting and removing local nodes. What runs on them is Ansible's job."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv4Network
from pathlib import Path

from blkkin import host, progress
from blkkin.cluster import image
from blkkin.cluster.site import NODES, Site
from blkkin.errors import Failure
from blkkin.paths import CACHE

MEMORY_GIB = 6
DISK_GIB = 3

_BOOT_SECONDS = 120
_SSH_PORT = 22

# Nodes share the host's clock, devices and kernel, and must leave them alone.
_MASKED = """
    apt-daily-upgrade.timer apt-daily.timer blk-availability.service ceph-crash.service
    chrony.service console-getty.service dm-event.socket dpkg-db-backup.timer e2scrub_all.timer
    e2scrub_reap.service fstrim.timer lvm2-lvmpolld.socket lvm2-monitor.service
    nvmefc-boot-connections.service nvmf-autoconnect.service rbdmap.service smartmontools.service
    sshd-keygen.service systemd-logind.service xfs_scrub_all.timer
""".split()  # noqa: SIM905

_ADDRESS_UNIT = """\
[Unit]
Description=Network address
Before=network.target ssh.service

[Service]
Type=oneshot
ExecStart=ip address add {address} dev host0
ExecStart=ip link set host0 up
"""

_SSHD_SETTINGS = """\
HostKey /etc/ssh/ssh_host_ed25519_key
PasswordAuthentication no
UsePAM no
MaxSessions 200
SetEnv LANG=C.UTF-8
"""


def require_memory() -> None:
    fields = dict(line.split(":") for line in Path("/proc/meminfo").read_text().splitlines())
    available = int(fields["MemAvailable"].split()[0]) * 1024 / host.GIB
    if available < MEMORY_GIB:
        raise Failure(
            f"The local cluster needs {MEMORY_GIB} GiB of memory, and {available:.1f} GiB is "
            "available. Stop other programs, or use other machines with -i INVENTORY."
        )


def require_subnet(site: Site) -> None:
    subnet = site.wanted_subnet()
    for route in json.loads(host.run(["ip", "-4", "-json", "route", "show", "table", "all"])):
        other = IPv4Network(route["dst"].replace("default", "0.0.0.0/0"))
        # A VPN replaces the default route with two halves of all addresses.
        if other.prefixlen > 1 and other.overlaps(subnet):
            raise Failure(
                f"The local cluster's subnet {subnet} is taken: this host routes {other} to "
                f"{route.get('dev', 'no interface')}. Set BLKKIN_SUBNET to a free subnet."
            )
    if _interface_owner(site) is not None:
        raise Failure(
            f"The interface {site.interface} exists. Set BLKKIN_CLUSTER to another digit."
        )


def require_disk() -> None:
    host.require_disk(CACHE, DISK_GIB + (0 if image.cached() else image.DISK_GIB))


def _interface_owner(site: Site) -> str | None:
    links = json.loads(host.run(["ip", "-json", "link"]))
    owners = (link.get("ifalias", "") for link in links if link["ifname"] == site.interface)
    return next(owners, None)


def _memory_takes_direct_io() -> bool:
    """BlueStore insists on it, and tmpfs has it since Linux 6.6."""
    try:
        with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
            os.close(os.open(file.name, os.O_RDWR | os.O_DIRECT))
    except OSError:
        return False
    return True


def _make_key(file: Path) -> str:
    file.parent.mkdir(parents=True, exist_ok=True)
    host.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "blkkin", "-f", file])
    return file.with_suffix(".pub").read_text()


def _write_identity(site: Site, node: str, public_key: str) -> None:
    root = site.state / "layers" / node / "upper"
    address = site.address(node)
    units = "etc/systemd/system"
    files = {
        "etc/hostname": f"{node}\n",
        "etc/hosts": "127.0.0.1 localhost\n" + "".join(f"{site.address(n)} {n}\n" for n in NODES),
        "etc/resolv.conf": "",
        "etc/ssh/sshd_config.d/node.conf": _SSHD_SETTINGS,
        "root/.ssh/authorized_keys": public_key,
        f"{units}/address.service": _ADDRESS_UNIT.format(
            address=f"{address}/{site.subnet.prefixlen}"
        ),
        f"{units}/ssh.service.d/address.conf": "[Unit]\nWants=address.service\n",
        f"{units}/network-online.target.d/address.conf": "[Unit]\nAfter=address.service\n",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    for unit in _MASKED:
        (root / units / unit).symlink_to("/dev/null")
    host_key = _make_key(root / "etc/ssh/ssh_host_ed25519_key")
    with (site.state / "known_hosts").open("a") as known:
        known.write(f"{address} {host_key}")


def _write_state(site: Site, root: Path) -> None:
    # Services on the nodes must be able to read these, whatever the caller's mask is.
    mask = os.umask(0o022)
    try:
        (site.state / "store").mkdir(parents=True)
        (site.state / "layers").mkdir(mode=0o700)
        (site.state / "disks").mkdir(mode=0o700)
        (site.state / "image").symlink_to(root)
        (site.state / "subnet").write_text(str(site.wanted_subnet()))
        if _memory_takes_direct_io():
            (site.state / "memory").mkdir()
        else:
            progress.note("This kernel's tmpfs has no direct I/O, so the OSDs' data goes on disk.")
        public_key = _make_key(site.state / "key")
        for node in NODES:
            _write_identity(site, node, public_key)
    finally:
        os.umask(mask)


def _answers(site: Site, node: str) -> bool:
    try:
        socket.create_connection((str(site.address(node)), _SSH_PORT), timeout=1).close()
    except OSError:
        return False
    return True


def _wait_for(site: Site, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _BOOT_SECONDS
    while not condition():
        words = (site.state / "boot.log").read_text(errors="replace").strip()
        if "has stopped" in words or not site.has_processes() or time.monotonic() > deadline:
            raise Failure(f"The local nodes did not start:\n{words[-2000:]}")
        time.sleep(0.1)


def _start_switch(site: Site) -> None:
    site.cgroup.mkdir()
    # The shell's parent ends at once, so the cluster is nobody's child.
    launch = (
        'echo $$ >"$0/cgroup.procs"; umask 022; exec >boot.log 2>&1; setsid "$@" & echo $! >pid'
    )
    script = Path(__file__).with_name("boot.sh").read_text()
    subprocess.run(
        [
            *("sh", "-ec", launch, site.cgroup),
            *(
                "unshare",
                "--mount",
                "--net",
                "--uts",
                "--cgroup",
                "--pid",
                "--fork",
                "--kill-child",
            ),
            *("sh", "-c", script, "boot.sh", site.cgroup, *NODES),
        ],
        cwd=site.state,
        env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
        stdin=subprocess.DEVNULL,
        check=True,
    )


def _connect_host(site: Site) -> None:
    pid, name = str(site.switch_pid()), site.interface
    host.run(["ip", "link", "add", name, "type", "veth", "peer", "uplink", "netns", pid])
    host.run(["ip", "link", "set", name, "alias", site.name, "up"])
    host.run(["ip", "address", "add", f"{site.subnet[1]}/{site.subnet.prefixlen}", "dev", name])
    in_switch = ["nsenter", "--target", pid, "--net"]
    host.run([*in_switch, "ip", "link", "set", "uplink", "master", "switch", "up"])


def boot(site: Site) -> None:
    """Returns once each node answers SSH."""
    _write_state(site, image.prepare())
    with progress.step("Booting the local nodes", 5):
        _start_switch(site)
        _wait_for(site, (site.state / "started").exists)
        _connect_host(site)
        _wait_for(site, lambda: all(_answers(site, node) for node in NODES))


def remove(site: Site) -> None:
    """Works on a cluster in any state, also on none."""
    for shared in site.sockets():
        with suppress(Failure):  # Its connection may have ended.
            host.run(["ssh", "-F/dev/null", "-S", shared, "-O", "exit", "node"])
        shared.unlink(missing_ok=True)
    if _interface_owner(site) == site.name:
        with suppress(Failure):  # It may go by itself, with its peer.
            host.run(["ip", "link", "delete", site.interface])
    if site.cgroup.exists():
        orphans = (site.cgroup / "cgroup.procs").read_text().split()
        (site.cgroup / "cgroup.kill").write_text("1")
        deadline = time.monotonic() + _BOOT_SECONDS
        while site.has_processes():
            if time.monotonic() > deadline:
                raise Failure(f"Processes in {site.cgroup} do not end. Try `blkkin down` again.")
            time.sleep(0.05)
        # The host's init collects them, which some do only now and then.
        deadline = time.monotonic() + 5
        while time.monotonic() < deadline and any(Path("/proc", p).exists() for p in orphans):
            time.sleep(0.05)
        for folder, _, _ in os.walk(site.cgroup, topdown=False):
            os.rmdir(folder)
    if site.state.exists():
        shutil.rmtree(site.state)
