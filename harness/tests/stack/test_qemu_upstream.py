"""QEMU's own tests of its block layer, while every request is traced."""

import re
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from blkkin import host
from blkkin.build import builder, root
from blkkin.build.component import resolve
from blkkin.build.source import work_folders
from blkkin.store import open_store

pytestmark = pytest.mark.full

UNIT_TESTS = [
    *("aio", "bdrv-drain", "bdrv-graph-mod", "block-accounting", "block-backend"),
    *("block-iothread", "blockjob", "blockjob-txn", "coroutine", "throttle", "write-threshold"),
]
PATCHED = "/opt/blkkin/qemu/bin"
PROGRAMS = {
    "QEMU_PROG": "qemu-system-x86_64",
    "QEMU_IMG_PROG": "qemu-img",
    "QEMU_IO_PROG": "qemu-io",
    "QEMU_NBD_PROG": "qemu-nbd",
    "QSD_PROG": "qemu-storage-daemon",
}
# 108 needs a loop device, and iothreads-nbd-export a working KVM. 094 and 119 expect the reply
# to `quit` before the SHUTDOWN event, but QEMU sends it after.
FAIL_ON_BOTH = {
    "-raw": {"160"},
    "-nbd": {"094", "119"},
    "-rbd": {"197", "215"},
    "-qcow2": {"108", "153", "iothreads-nbd-export"},
}
# On a busy machine these fail at random, also without the series.
RACY, TRIES = ("205", "307"), 8
# Tests name hosts that do not exist. In a network of their own, they reach nothing else.
ISOLATED = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]

# Each test takes its folder's name for a pool and a namespace.
NAMESPACES = """
import rados, rbd, sys
with rados.Rados(conffile="") as cluster, cluster.open_ioctx("rbd") as pool:
    for name in sys.argv[2:]:
        if sys.argv[1] == "create":
            rbd.RBD().namespace_create(pool, name)
        else:
            with cluster.open_ioctx("rbd") as inside:
                inside.set_namespace(name)
                for image in rbd.RBD().list(inside):
                    rbd.RBD().remove(inside, image)
            rbd.RBD().namespace_remove(pool, name)
"""


@pytest.fixture(scope="module")
def tree():
    """The folders of the patched source and of its build."""
    builder.build(["qemu"])
    return work_folders(resolve(["qemu"])[-1])


@pytest.fixture(scope="module")
def folder(cluster, tree):
    """On the client node, with the parts of the source that iotests need."""
    name = f"/var/tmp/qemu-{secrets.token_hex(4)}"
    for part in ("python", "scripts", "tests/qemu-iotests"):
        cluster.send("client", tree[0] / part, f"{name}/{part}")
    # This filter is for SSH and NFS. It hides an image's name from the one that removes `rbd:`.
    filters = f"{name}/tests/qemu-iotests/common.filter"
    cluster.run("client", ["sed", "-i", "s/s#$REMOTE_TEST_DIR#TEST_DIR#g//", filters])
    yield name
    cluster.run("client", ["rm", "-r", name])


def test_block_unit_tests_pass(cluster, recording, tree, folder):
    targets = [f"tests/unit/test-{name}" for name in UNIT_TESTS]
    root.run("ninja", "-C", root.inside(tree[1]), "-j", "2", *targets)
    with recording("all"):
        for target in targets:
            cluster.send("client", tree[1] / target, f"{folder}/{target}")
            output = cluster.run("client", [f"{folder}/{target}", "--tap"], timeout=600)
            assert "\nok " in output
            assert "\nnot ok " not in output


@pytest.fixture(scope="module")
def unpatched(cluster, folder, tmp_path_factory):
    """Built like ours. Debian's emulator lacks the qtest accelerator, which many tests need."""
    files = tmp_path_factory.mktemp("qemu-upstream")
    host.run(["dpkg-deb", "--extract", builder.build(["qemu-upstream"])["qemu-upstream"], files])
    cluster.send("client", files / "opt/blkkin/qemu-upstream/bin", f"{folder}/unpatched")
    return f"{folder}/unpatched"


def iotests(cluster, folder, programs, arguments):
    """Each test's result: ok, not ok or skipped."""
    on_rbd = "-rbd" in arguments
    command = [
        *("env", f"--chdir={folder}/tests/qemu-iotests"),
        *(f"{variable}={programs}/{name}" for variable, name in PROGRAMS.items()),
        f"TEST_DIR={'rbd' if on_rbd else f'{folder}/scratch-{secrets.token_hex(4)}'}",
        *([] if on_rbd else ISOLATED),
        *("sh", "-c", 'python3 check -tap "$@" || true', "sh", *arguments),
    ]
    with cluster.spawn("client", command, stock=True) as check:
        output = check.wait(3600)
    lines = re.findall(r"^(ok|not ok) \w+ (\S+)( # SKIP)?$", output, re.MULTILINE)
    return {name: "skipped" if skipped else result for result, name, skipped in lines}


def assert_same(kind, ours, theirs, traced):
    assert ours == theirs
    assert {name for name in ours if ours[name] == "not ok"} <= FAIL_ON_BOTH[kind]
    assert list(ours.values()).count("ok") >= 10
    with open_store(traced) as store:
        assert store.rows("SELECT 1 FROM traces WHERE disk = 'qemu-io' LIMIT 1")


@pytest.mark.parametrize("kind", ["-raw", "-qcow2", "-nbd"])
def test_quick_iotests_end_as_without_the_series(cluster, recording, folder, unpatched, kind):
    def run(programs):
        results = iotests(cluster, folder, programs, [kind, "-g", "quick"])
        for _ in range(TRIES):
            if again := [name for name in RACY if results.get(name) == "not ok"]:
                results |= iotests(cluster, folder, programs, [kind, *again])
        return results

    with recording("all") as traced, ThreadPoolExecutor() as pool:
        ours, theirs = pool.map(run, [PATCHED, unpatched])
    assert_same(kind, ours, theirs, traced)


def test_quick_iotests_on_rbd_end_as_without_the_series(
    cluster, recording, folder, unpatched, tree
):
    wanted = re.compile(r"^# group:.*\bquick\b.*^_supported_proto (generic|rbd)$", re.S | re.M)
    files = sorted((tree[0] / "tests/qemu-iotests").glob("[0-9][0-9][0-9]"))
    tests = [file.name for file in files if wanted.search(file.read_text())]
    namespaces = [f"raw-rbd-{name}" for name in tests]

    def run(programs):
        cluster.run("client", ["python3", "-c", NAMESPACES, "create", *namespaces], stock=True)
        try:
            return iotests(cluster, folder, programs, ["-rbd", *tests])
        finally:
            cluster.run("client", ["python3", "-c", NAMESPACES, "remove", *namespaces], stock=True)

    with recording("all") as traced:
        ours = run(PATCHED)
    assert_same("-rbd", ours, run(unpatched), traced)
