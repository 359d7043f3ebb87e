"""The patched librados and librbd can take the place of Debian's."""

import re
import secrets
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from blkkin.build import root
from blkkin.build.series import Series
from blkkin.store import open_store
from osd_site import Site

PATCHED = "/opt/blkkin/ceph/lib"
STOCK = "/usr/lib/*-linux-gnu"
ADDED = {
    "librados.so.2": {"rados_set_thread_trace", "rados_aio_read_traced", "rados_aio_write_traced"},
    "librbd.so.1": {"rbd_aio_set_trace"},
}
API_SUITES = [
    *("io", "io_pp", "c_read_operations", "c_write_operations"),
    *("stat", "lock", "snapshots", "watch_notify"),
]
# Layering, exclusive lock, object map, fast diff, deep flatten and journaling.
RBD_FEATURES = 125


def interface(cluster, pattern):
    """The symbols of a library, without the inline functions that the compiler chose to keep."""
    root.prepare()
    path = cluster.run("client", ["sh", "-c", f"realpath {pattern}"]).strip()
    with tempfile.TemporaryDirectory(dir=root.WORK) as scratch:
        cluster.fetch("client", path, Path(scratch) / "library")
        listing = root.run("nm", "--dynamic", f"{root.inside(Path(scratch))}/library")
    return set(re.findall(r"^\w+ [TDBR] (\S+)$", listing, re.MULTILINE))


@pytest.mark.parametrize("library", ADDED)
def test_the_libraries_export_debians_symbols_and_the_new_calls(cluster, library):
    stock = interface(cluster, f"{STOCK}/{library}")
    patched = interface(cluster, f"{PATCHED}/{library}")
    assert len(stock) > 300
    assert stock - patched == set()
    assert patched - stock == ADDED[library]


@pytest.fixture(scope="module")
def suites(cluster):
    """A folder on the client with Debian's librados tests and upstream's test_rbd.py."""
    folder = f"/var/tmp/ceph-tests-{secrets.token_hex(4)}"
    upstream = Series.named("rados").upstream()
    version = cluster.run("client", ["dpkg-query", "-Wf", "${Version}", "librados2"])
    with root.unpacked(f"ceph-test={version}") as scratch:
        files = [scratch / f"usr/bin/ceph_test_rados_api_{suite}" for suite in API_SUITES]
        files += [upstream / "src/test/pybind" / name for name in ("test_rbd.py", "assertions.py")]
        for file in files:
            cluster.send("client", file, f"{folder}/")
    yield folder
    cluster.run("client", ["rm", "-r", folder])


def outcomes(cluster, report, command, *, stock):
    """Each test's name and outcome, from the JUnit report that the command writes.

    With `stock`, the pools that it creates lie on the stock OSDs.
    """
    cluster.run("client", ["rm", "-f", report])
    with Site(cluster) as site:
        if stock:
            rule = site.ask("osd pool get rbd-stock crush_rule")["crush_rule"]
            number = site.ask(f"osd crush rule dump {rule}")["rule_id"]
            site.later("config rm mon osd_pool_default_crush_rule")
            site.ceph(f"config set mon osd_pool_default_crush_rule {number}")
        with cluster.spawn("client", command, stock=stock) as suite:
            suite.wait(3600, check=False)
    cases = ElementTree.fromstring(cluster.run("client", ["cat", report])).iter("testcase")
    return {
        f"{case.get('classname')}.{case.get('name')}": next(
            (part.tag for part in case if part.tag in ("failure", "error", "skipped")), "passed"
        )
        for case in cases
    }


def assert_same(stock, patched):
    assert patched == stock
    assert list(stock.values()).count("passed") > len(stock) / 2


@pytest.mark.full
@pytest.mark.parametrize("suite", API_SUITES)
def test_librados_api_tests_give_the_same_results(cluster, recording, suites, suite):
    report = f"{suites}/report.xml"
    # The erasure-coded variants make the same calls, on pools that take long to create.
    command = [
        f"{suites}/ceph_test_rados_api_{suite}",
        *("--gtest_filter=-*EC*", f"--gtest_output=xml:{report}"),
    ]
    stock = outcomes(cluster, report, command, stock=True)
    with recording("all"):
        command = ["env", f"LD_LIBRARY_PATH={PATCHED}", *command]
        assert_same(stock, outcomes(cluster, report, command, stock=False))


@pytest.mark.full
def test_librbd_binding_tests_give_the_same_results(cluster, recording, suites):
    # Debian's ceph_test_librbd holds a copy of librbd, so it would not load the patched one.
    report = f"{suites}/report.xml"
    command = [
        *("env", "-C", suites, f"RBD_FEATURES={RBD_FEATURES}"),
        *("python3", "-m", "pytest", "test_rbd.py", f"--junit-xml={report}"),
    ]
    stock = outcomes(cluster, report, command, stock=True)
    with recording("all") as folder:
        assert_same(stock, outcomes(cluster, report, command, stock=False))
    with open_store(folder) as store:
        assert store.rows("SELECT DISTINCT state FROM traces") == [{"state": "complete"}]
