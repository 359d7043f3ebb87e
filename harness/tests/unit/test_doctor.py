"""`doctor`'s rules, on described clusters. stack/test_cluster.py breaks a real one."""

import pytest

from blkkin.cluster.doctor import OK, PROBLEM, diagnose
from blkkin.cluster.health import Observation, status

VERSION = "0.1.0+20270101000000"
SERVICES = ("lttng-sessiond", "blkkin-relayd", "blkkin-agent", "blkkin-collector", "ceph-osd@0")


def process(**changes):
    osd = {"pid": 7, "program": "ceph-osd", "unit": "ceph-osd@0", "vm": None}
    return osd | {"patched": True, "configured": True, "outdated": False} | changes


def seen(agent=(), **changes):
    node = {
        "groups": {"collector", "osds"},
        "packages": dict.fromkeys(("libblkkin", "blkkin-collector", "blkkin-ceph"), VERSION),
        "services": dict.fromkeys(SERVICES, "running"),
        "processes": [process()],
        "control": "sample 10/s\n",
        "selected": ["ceph-osd@0"],
        "switching": [],
        "newer_stock": {},
        "lacks_apparmor_rules": False,
    }
    agents = [{"name": "a", "connected": True, "recording": True, "lost": {}} | dict(agent)]
    ceph = {"status": "HEALTH_OK", "checks": {}}
    return Observation({"a": node | changes}, {"agents": agents}, {"url": "http://z"}, ceph)


@pytest.mark.parametrize("control", ["", "sample all", "sample off\r\nsample all vm web\r\n"])
def test_a_sound_cluster_has_no_findings(control):
    assert {finding.result for finding in diagnose(seen(control=control), {})} == {OK}


@pytest.mark.parametrize(
    ("observation", "words"),
    [
        (seen(packages={"libblkkin": VERSION, "blkkin-ceph": VERSION}), "collector is not install"),
        (seen(services=dict.fromkeys(SERVICES[1:], "running")), "lttng-sessiond is not set up"),
        (seen(control=None), "control is missing"),
        (seen(control="sample all\nsample off\n"), "sampling is off"),
        (seen(processes=[process(configured=False)]), "started before /etc/blkkin/control"),
        (seen(processes=[process(patched=False)]), "should be patched"),
        (seen(switching=["0"]), "osd.0 was interrupted"),
        (seen(newer_stock={"blkkin-ceph": "18.2.7-2"}), "older than the stock package, 18.2.7-2"),
        (seen(groups={"collector", "clients"}, lacks_apparmor_rules=True), "AppArmor"),
        (seen(agent={"connected": False}), "does not reach the collector"),
        (seen(error="Cannot reach a"), "Cannot reach a"),
    ],
)
def test_each_missing_step_is_the_one_problem(observation, words):
    (problem,) = [finding for finding in diagnose(observation, {}) if finding.result == PROBLEM]
    assert problem.where == "a"
    assert words in problem.finding
    assert problem.remedy


def test_status_lists_the_vms_that_cannot_be_traced():
    vm = process(program="qemu-system-x86_64", unit=None, vm="web", patched=False)
    rows = status(seen(processes=[process(), vm]))
    details = {row["service"]: row["detail"] for row in rows}
    assert (details["VM web"], details["ceph-osd@0"]) == ("stock: cannot be traced", "patched")
