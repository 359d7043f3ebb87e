"""These tests run real daemons.

ARCHIPELAGO_PROGRAMS names their folder and ARCHIPELAGO_LIBRARY the client library.
With ARCHIPELAGO_POOLS=MAPS,BLOCKS they run on radosd, and EMPTY THOSE POOLS; otherwise on filed.
"""

import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from hosts import Host
from stored import FileStore, RadosStore

POOLS = os.environ.get("ARCHIPELAGO_POOLS")


def pytest_addoption(parser):
    parser.addoption("--effort", type=int, default=1, help="lengthens the random tests")


def pytest_collection_modifyitems(config, items):
    other = "filed" if POOLS else "radosd"
    items[:] = [item for item in items if not item.get_closest_marker(other)]


@pytest.fixture
def effort(request):
    return request.config.getoption("effort")


@pytest.fixture(scope="session")
def ceph():
    import rados

    with rados.Rados(conffile="") as cluster:
        yield cluster


@pytest.fixture
def store(request, tmp_path):
    """In memory, unless a test is marked `on_disk`."""
    if POOLS:
        pools = map(request.getfixturevalue("ceph").open_ioctx, POOLS.split(","))
        store = RadosStore(dict(zip(("maps", "blocks"), pools, strict=True)))
        for key in store.names():
            del store[key]
        yield store
    else:
        on_disk = request.node.get_closest_marker("on_disk")
        folder = tempfile.mkdtemp(dir=tmp_path if on_disk else "/dev/shm")
        yield FileStore(Path(folder))
        shutil.rmtree(folder)


@pytest.fixture
def make_host(store, tmp_path):
    hosts = []

    def make(**overrides):
        hosts.append(Host(store, tmp_path, **overrides))
        hosts[-1].start()
        return hosts[-1]

    yield make
    with ExitStack() as stack:
        for host in hosts:
            stack.callback(host.remove)


@pytest.fixture
def host(make_host):
    return make_host()
