"""A second local cluster, for tests that start, break or remove one."""

import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from blkkin import cluster as clusters
from blkkin.bench import fio
from blkkin.cluster.site import Site


@contextmanager
def spare_site():
    """Selects an unused place for the block, and clears it afterwards."""
    usual = Site.selected()
    site = next(
        site
        for site in map(Site, reversed(range(10)))
        if site != usual and not Path("/sys/class/net", site.interface).exists()
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BLKKIN_CLUSTER", str(site.number))
        patch.delenv("BLKKIN_SUBNET", raising=False)
        try:
            yield site
        finally:
            clusters.down()


@contextmanager
def verifying_load(cluster, image, *, stock=False):
    """Writes and verifies throughout the block. Afterwards all that was written must read back."""
    pool, _, name = image.partition("/")
    job = {"ioengine": "rbd", "pool": pool, "rbdname": name, "rw": "randwrite", "bs": "16k"}
    job |= {"iodepth": 4, "verify": "crc32c", "verify_fatal": 1, "verify_state_save": 0}
    fio.run(cluster, job, stock=stock)
    endless = job | {"verify_backlog": 64, "rate_iops": 100, "time_based": 1, "runtime": 3600}
    command = ["fio", "--name=load", *(f"--{key}={value}" for key, value in endless.items())]
    with cluster.spawn(cluster.client, command, stock=stock) as load:
        yield
        assert load.poll() is None, load.output() + load.errors()
        load.send_signal(signal.SIGINT)
        assert "err= 0" in load.wait(check=False), load.output() + load.errors()
    checked = fio.parse(fio.run(cluster, job | {"rw": "read"}, stock=stock))
    assert checked.requests > 0
