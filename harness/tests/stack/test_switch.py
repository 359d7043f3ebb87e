"""switch.yml, on the local cluster's stock OSDs."""

import json
import os
import re
import signal
import subprocess
from contextlib import contextmanager

import pytest

from command import environment, play, playbook_command, table
from faults import eventually
from spare import verifying_load

OSDS = {3: "node1", 4: "node2", 5: "node3"}
STOCK_OSD, PATCHED_OSD = "/usr/bin/ceph-osd", "/opt/blkkin/ceph/bin/ceph-osd"
STOCK, PATCHED = ["stock"] * 3, ["patched"] * 3


def switch(cluster, build, *options, status=0):
    options = (f"-ebuild={build}", "-eosd_ids=3,4,5", *options)
    return play("switch.yml", cluster.inventory, *options, status=status)


def builds():
    details = {row["service"]: row["detail"] for row in table("status")}
    return [re.match(r"\w+", details[f"ceph-osd@{osd}"])[0] for osd in OSDS]


def osds(cluster):
    return json.loads(cluster.run("client", ["ceph", "osd", "dump", "-fjson"]))["osds"]


def flagged(cluster):
    return [osd["osd"] for osd in osds(cluster) if "noout" in osd["state"]]


def is_healthy(cluster):
    return cluster.run("client", ["ceph", "health"]).startswith("HEALTH_OK")


@contextmanager
def replaced(cluster, program, text):
    """Hides a program on node1 behind a script. OSDs that run keep the real one."""
    script = "/var/tmp/replacement"
    cluster.run("node1", ["install", "/dev/stdin", script], input=f"#!/bin/sh\n{text}\n")
    cluster.run("node1", ["mount", "--bind", script, program])
    try:
        yield
    finally:
        cluster.run("node1", ["sh", "-c", f"umount --lazy {program}; rm -f {script}"])


@contextmanager
def switching_until(cluster, step):
    """Yields the switch of osd.3 as it begins that step."""
    command = playbook_command("switch.yml", cluster.inventory, "-ebuild=patched", "-eosd_ids=3")
    with subprocess.Popen(
        command,
        env=environment(LC_ALL="C.UTF-8", PYTHONUNBUFFERED="1"),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        process_group=0,
    ) as run:
        assert any(step in line for line in run.stdout), step
        yield run


def test_a_dry_run_names_the_osds_and_restarts_none(cluster):
    before = [osd["up_from"] for osd in osds(cluster)]
    output = switch(cluster, "patched", "--check", "-eosd_limit=2")
    assert len(set(re.findall(r"To restart: osd\.([345])", output))) == 2
    assert [osd["up_from"] for osd in osds(cluster)] == before


def test_another_release_is_refused_before_any_change(cluster):
    with replaced(cluster, PATCHED_OSD, "echo ceph version 19.2.1"):
        output = switch(cluster, "patched", status=2)
    assert "the patched one is 19.2.1" in output
    assert "changed: " not in output


@pytest.mark.full
def test_a_unit_with_a_command_of_its_own_is_refused(cluster):
    folder = "/run/systemd/system/ceph-osd@3.service.d"
    text = "[Service]\nExecStart=\nExecStart=/usr/bin/ceph-osd -f --id 3 --debug-ms 1\n"
    script = f"install -D -m644 /dev/stdin {folder}/own.conf && systemctl daemon-reload"
    cluster.run("node1", ["sh", "-c", script], input=text)
    try:
        assert "own.conf sets the command of osd.3" in switch(cluster, "patched", status=2)
    finally:
        cluster.run("node1", ["sh", "-c", f"rm -r {folder} && systemctl daemon-reload"])


@pytest.mark.full
def test_stock_to_patched_and_back_under_load(cluster, make_image):
    cluster.run("client", ["ceph", "osd", "add-noout", "4"])
    try:
        with verifying_load(cluster, make_image("16M", pool="rbd-stock")):
            switch(cluster, "patched")
            assert builds() == PATCHED
            # One at a time: each was back before the next went down.
            first, second, third = sorted(osds(cluster)[3:], key=lambda osd: osd["up_from"])
            assert first["up_from"] < second["down_at"] < second["up_from"] < third["down_at"]
            switch(cluster, "stock")
        assert builds() == STOCK
        assert flagged(cluster) == [4]
    finally:
        cluster.run("client", ["ceph", "osd", "rm-noout", "4"])
    eventually(lambda: is_healthy(cluster))


@pytest.mark.full
def test_a_broken_package_stops_at_the_first_osd(cluster):
    before = [osd["up_from"] for osd in osds(cluster)]
    with replaced(cluster, PATCHED_OSD, f'[ "$1" = --version ] && exec {STOCK_OSD} --version'):
        assert "osd.3 failed and is back on stock" in switch(cluster, "patched", status=2)
    assert builds() == STOCK
    assert [osd["osd"] for osd in osds(cluster) if osd["up_from"] != before[osd["osd"]]] == [3]
    assert not flagged(cluster)
    eventually(lambda: is_healthy(cluster))


@pytest.mark.full
def test_an_osd_that_crashes_after_its_start_goes_back_too(cluster):
    with switching_until(cluster, "Read the epoch") as run:
        cluster.run("node1", ["systemctl", "kill", "--signal=KILL", "ceph-osd@3"])
        assert "osd.3 failed and is back on stock" in run.stdout.read()
    assert builds() == STOCK
    assert not flagged(cluster)
    eventually(lambda: is_healthy(cluster))


@pytest.mark.full
def test_an_interrupted_switch_resumes(cluster):
    """Each run is killed one step later than the one before."""
    steps = (
        *("Wait until the cluster", "Read its flags", "Note how it was", "Keep its data"),
        *("Select its build", "Restart osd", "Read the epoch", "Wait until its placement"),
        *("Check that it still runs", "Restore its flags", "Remove the note"),
    )
    try:
        for step in steps:
            with switching_until(cluster, step) as run:
                os.killpg(run.pid, signal.SIGKILL)
        switch(cluster, "patched", "-eosd_ids=3")
        assert builds() == ["patched", "stock", "stock"]
        assert not flagged(cluster)
    finally:
        switch(cluster, "stock")
    eventually(lambda: is_healthy(cluster))


@pytest.mark.full
def test_a_switched_osd_starts_whatever_became_of_either_package(cluster):
    def restarted():
        cluster.run("node1", ["blkkin-osd-build", "restart", 120, 0], timeout=180)
        return cluster.run("node1", ["blkkin-osd-build", "list"]).split()[2]

    hide = 'for d in /usr/lib/*/ceph/*/ /usr/lib/*/rados-classes; do {} "$d"; done'
    upgraded = '[ "$1" != --version ] || exec echo ceph version 19.2.1; exec /srv/ceph-osd "$@"'
    cluster.run("node1", ["cp", STOCK_OSD, "/srv"])
    try:
        with replaced(cluster, STOCK_OSD, upgraded):
            assert restarted() == "stock"
        with replaced(cluster, PATCHED_OSD, "exit 127"):
            assert restarted() == "stock"
        cluster.run("node1", ["sh", "-ec", hide.format("mount -t tmpfs none")])
        try:
            with replaced(cluster, STOCK_OSD, "exit 127"):
                assert restarted() == "patched"
        finally:
            cluster.run("node1", ["sh", "-c", hide.format("umount")])
    finally:
        cluster.run("node1", ["rm", "/srv/ceph-osd"])
        assert restarted() == "patched"
    eventually(lambda: is_healthy(cluster))


@pytest.mark.full
def test_doctor_flags_a_security_update_of_the_stock_package(cluster):
    status = "/var/lib/dpkg/status"
    newer = "/^Package: ceph-osd$/,/^$/ s/^Version: .*/&+security1/"
    cluster.run("node2", ["sed", "--in-place=.kept", newer, status])
    try:
        findings = table("doctor", status=1)
    finally:
        cluster.run("node2", ["mv", f"{status}.kept", status])
    (problem,) = [row for row in findings if row["result"] == "problem"]
    assert problem["where"] == "node2"
    assert "blkkin-ceph is older than the stock package" in problem["finding"]
