"""Fixtures for tests on the real stack. They need root."""

import secrets
import signal
from contextlib import contextmanager

import pytest

from blkkin import cluster as clusters

# A background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def cluster():
    """The running local cluster as it is, or else one that lasts for the test session."""
    if found := clusters.running():
        yield found
        return
    try:
        yield clusters.up()
    finally:
        clusters.down()


def _images(cluster):
    made = []

    def make(size="64M", *options, pool="rbd", name=None):
        spec = f"{pool}/{name or 'test-' + secrets.token_hex(4)}"
        features = [] if "--image-feature" in options else ["--image-feature", "layering"]
        cluster.run("client", ["rbd", "create", "--size", size, *features, *options, spec])
        made.append(spec)
        return spec

    yield make
    for spec in reversed(made):
        remove = 'rbd rm --no-progress "$0" || { rbd snap purge "$0" && rbd rm "$0"; }'
        cluster.run("client", ["sh", "-c", remove, spec])


@pytest.fixture
def make_image(cluster):
    """`make_image(size, *rbd_create_options, pool=, name=)` gives POOL/NAME, for one test."""
    yield from _images(cluster)


@pytest.fixture(scope="module")
def make_module_image(cluster):
    """Like `make_image`, for all tests of a module."""
    yield from _images(cluster)


@pytest.fixture(scope="session")
def recording(cluster, tmp_path_factory):
    """`with recording(sample, **options) as store:` traces the block into a new store.

    The store can be read during the block, and is whole after it.
    """

    @contextmanager
    def record(sample="all", **options):
        store = tmp_path_factory.mktemp("store")
        try:
            cluster.start_tracing(sample, out=store, **options)
            yield store
        finally:
            cluster.stop_tracing()

    return record
