"""switch.yml, on the local cluster's stock OSDs."""

import json
import os
import re
import signal
import subprocess

import pytest

from command import environment, play, playbook_command, table
from faults import eventually
from spare import verifying_load

OSDS = {3: "node1", 4: "node2", 5: "node3"}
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


@pytest.fixture
def replaced_program(cluster):
    """Hides node1's patched ceph-osd behind a script. The running osd.0 keeps the real one."""
    program, script = "/opt/blkkin/ceph/bin/ceph-osd", "/var/tmp/replacement"

    def replace(text):
        cluster.run("node1", ["install", "/dev/stdin", script], input=f"#!/bin/sh\n{text}\n")
        cluster.run("node1", ["mount", "--bind", script, program])

    yield replace
    cluster.run("node1", ["sh", "-c", f"umount {program}; rm -f {script}"])


def test_a_dry_run_names_the_osds_and_restarts_none(cluster):
    before = [osd["up_from"] for osd in osds(cluster)]
    output = switch(cluster, "patched", "--check")
    assert re.findall(r"To restart: (osd\.\d)", output) == ["osd.3", "osd.4", "osd.5"]
    assert [osd["up_from"] for osd in osds(cluster)] == before


def test_another_release_is_refused_before_any_change(cluster, replaced_program):
    replaced_program("echo ceph version 19.2.1")
    output = switch(cluster, "patched", status=2)
    assert "the patched one is 19.2.1" in output
    assert "changed: " not in output


@pytest.mark.full
def test_stock_to_patched_and_back_under_load(cluster, make_image):
    cluster.run("client", ["ceph", "osd", "add-noout", "4"])
    try:
        with verifying_load(cluster, make_image("16M", pool="rbd-stock")):
            switch(cluster, "patched")
            assert builds() == PATCHED
            # One at a time: each was back before the next went down.
            *_, first, second, third = osds(cluster)
            assert first["up_from"] < second["down_at"] < second["up_from"] < third["down_at"]
            switch(cluster, "stock")
        assert builds() == STOCK
        assert flagged(cluster) == [4]
    finally:
        cluster.run("client", ["ceph", "osd", "rm-noout", "4"])
    eventually(lambda: is_healthy(cluster))


@pytest.mark.full
def test_a_broken_package_stops_at_the_first_osd(cluster, replaced_program):
    replaced_program('[ "$1" = --version ] && exec /usr/bin/ceph-osd --version')
    before = [osd["up_from"] for osd in osds(cluster)]
    assert "osd.3 did not start and is back on stock" in switch(cluster, "patched", status=2)
    assert builds() == STOCK
    assert [osd["osd"] for osd in osds(cluster) if osd["up_from"] != before[osd["osd"]]] == [3]
    assert not flagged(cluster)
    eventually(lambda: is_healthy(cluster))


@pytest.mark.full
def test_an_interrupted_switch_resumes(cluster):
    """Each run is killed one step later than the one before."""
    steps = ("Keep its data", "Select its build", "Restart osd", "Read the epoch", "Restore its")
    command = playbook_command("switch.yml", cluster.inventory, "-ebuild=patched", "-eosd_ids=3")
    try:
        for step in steps:
            with subprocess.Popen(
                command,
                env=environment(LC_ALL="C.UTF-8", PYTHONUNBUFFERED="1"),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                process_group=0,
            ) as run:
                assert any(step in line for line in run.stdout)
                os.killpg(run.pid, signal.SIGKILL)
        switch(cluster, "patched", "-eosd_ids=3")
        assert builds() == ["patched", "stock", "stock"]
        assert not flagged(cluster)
    finally:
        switch(cluster, "stock")
    eventually(lambda: is_healthy(cluster))
