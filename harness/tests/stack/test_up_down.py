"""`up` and `down` leave nothing behind, wherever they are interrupted."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from blkkin import cluster as clusters
from blkkin import host
from blkkin.cluster.site import CLUSTERS
from command import BLKKIN, blkkin, environment
from faults import eventually
from spare import spare_site


@pytest.fixture
def site():
    with spare_site() as site:
        yield site


def leftovers(site):
    found = [path for path in (site.state, site.cgroup) if path.exists()]
    found += site.sockets()
    found += Path("/sys/class/net").glob(site.interface)
    found += [
        line for line in Path("/proc/mounts").read_text().splitlines() if str(CLUSTERS) in line
    ]
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if "State:\tZ" in (process / "status").read_text():
                continue
            text = (process / "cmdline").read_bytes() + (process / "cgroup").read_bytes()
            if bytes(site.state) in text or site.name.encode() in text:
                found.append(text)
    return found


def runs(site, unit):
    return any(site.cgroup.glob(f"*/payload/system.slice/**/{unit}"))


MOMENTS = {
    "boot": lambda site: (site.state / "pid").exists(),
    "playbook": lambda site: site.sockets(),
    "services": lambda site: runs(site, "blkkin-relayd.service"),
    "osds": lambda site: runs(site, "ceph-osd@*.service"),
}


def interrupt_up(site, moment, number):
    """Sends the signal as a terminal does, to the whole process group."""
    with subprocess.Popen(
        [*BLKKIN, "up", "--no-build"],
        env=environment(),
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as up:
        try:
            eventually(lambda: up.poll() is not None or MOMENTS[moment](site), 600)
            assert up.poll() is None, up.stderr.read()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(up.pid, number)
        assert "Traceback" not in up.stderr.read()
    assert up.returncode != 0


@pytest.mark.parametrize(
    "moment",
    ["boot", "playbook", *(pytest.param(m, marks=pytest.mark.full) for m in ("services", "osds"))],
)
def test_ctrl_c_leaves_nothing(site, moment):
    interrupt_up(site, moment, signal.SIGINT)
    assert clusters.running() is None
    eventually(lambda: not leftovers(site), 30)


def test_down_clears_up_after_a_killed_up(site):
    interrupt_up(site, "playbook", signal.SIGKILL)
    assert leftovers(site)
    assert "blkkin up" in blkkin("status", status=1).stderr
    blkkin("down")
    eventually(lambda: not leftovers(site), 60)
    blkkin("down")


@pytest.mark.full
def test_up_recovers_from_a_killed_up_and_needs_no_ceph(site, tmp_path):
    interrupt_up(site, "services", signal.SIGKILL)
    blkkin("up", "--no-build", "--no-ceph")
    assert not runs(site, "ceph-mon@*.service")
    blkkin("doctor")
    blkkin("trace", "start", "--out", tmp_path)
    blkkin("down")
    assert not leftovers(site)
    assert {file.stat().st_uid for file in [tmp_path, *tmp_path.rglob("*")]} == {0}


def test_a_taken_subnet_is_named_and_left_alone(site):
    other = f"taken{site.number}"
    host.run(["ip", "link", "add", other, "up", "type", "bridge"])
    try:
        host.run(["ip", "address", "add", f"{site.wanted_subnet()[9]}/25", "dev", other])
        words = blkkin("up", "--no-build", status=1).stderr
    finally:
        host.run(["ip", "link", "delete", other])
    assert other in words
    assert "BLKKIN_SUBNET" in words
    assert not leftovers(site)
