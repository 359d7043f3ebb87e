"""The Vagrantfile's machines, under a libvirt that has its own network and state."""

import os
import subprocess
from contextlib import contextmanager

from blkkin import host
from blkkin.paths import PROJECT
from command import environment
from faults import eventually

# Its bridges, firewall rules, domains and disks all end with this process.
_LIBVIRT = """
for folder in /run/libvirt /etc/libvirt /var/lib/libvirt /var/cache/libvirt /var/log/libvirt; do
    mkdir -p "$folder" "$0$folder"
    mount --bind "$0$folder" "$folder"
done
mount -t sysfs sysfs /sys
ip link set lo up
mkdir -p /var/lib/libvirt/images
printf '%s\\n' 'user = "root"' 'group = "root"' 'security_driver = "none"' 'namespaces = []' \\
    'cgroup_controllers = []' 'stdio_handler = "file"' >/etc/libvirt/qemu.conf
printf '%s\\n' 'auth_unix_rw = "none"' 'auth_unix_ro = "none"' >/etc/libvirt/libvirtd.conf
echo 'firewall_backend = "iptables"' >/etc/libvirt/network.conf
# Where KVM opens and then hangs, libvirt's probing of it would too.
[ "$1" = kvm ] || [ ! -e /dev/kvm ] || mount --bind /dev/null /dev/kvm
libvirtd &
wait
"""


def install_vagrant():
    host.require_programs(vagrant="vagrant")
    if "vagrant-libvirt" not in host.run(["vagrant", "plugin", "list"]):
        host.install_packages(["vagrant-libvirt"])


def variables(folder, **settings):
    """Vagrant keeps its boxes and state in `folder`."""
    own = {f"BLKKIN_{name}": str(value) for name, value in settings.items()}
    places = {"VAGRANT_HOME": f"{folder}/home", "VAGRANT_DOTFILE_PATH": f"{folder}/state"}
    return environment(VAGRANT_CWD=str(PROJECT), VAGRANT_CHECKPOINT_DISABLE="1", **places, **own)


@contextmanager
def libvirt(folder, driver):
    """Yields the words that run a command beside that libvirt."""
    host.require_programs(
        libvirtd="libvirt-daemon-system",
        dnsmasq="dnsmasq-base",
        iptables="iptables",
        modprobe="kmod",
        udevadm="udev",
        **{"qemu-system-x86_64": "qemu-system-x86"},
    )
    alone = ["unshare", "--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    with subprocess.Popen([*alone, "sh", "-ec", _LIBVIRT, folder, driver]) as daemon:
        try:
            eventually((folder / "run/libvirt/libvirt-sock").exists)
            spaces = f"/proc/{daemon.pid}/ns"
            yield [
                *("nsenter", f"--mount={spaces}/mnt", f"--net={spaces}/net"),
                *(f"--pid={spaces}/pid_for_children", f"--wd={os.getcwd()}"),
            ]
        finally:
            daemon.kill()
