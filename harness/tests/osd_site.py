"""Pools, load and settings for tests of the OSD, all undone afterwards."""

import json
import secrets
from contextlib import ExitStack, contextmanager

from blkkin.bench import fio
from faults import eventually

IMAGE_MIB = 8
SURE = "--yes-i-really-really-mean-it"


def node_of(osd):
    return f"node{osd % 3 + 1}"


class Site(ExitStack):
    def __init__(self, cluster):
        super().__init__()
        self.cluster = cluster

    def run(self, *argv):
        return self.cluster.run("client", [str(word) for word in argv], timeout=300)

    def ceph(self, command):
        return self.run("ceph", *command.split())

    def ask(self, command):
        return json.loads(self.ceph(f"{command} --format=json"))

    def later(self, command):
        self.callback(self.ceph, command)

    def configure(self, **settings):
        for name, value in settings.items():
            self.later(f"config rm osd {name}")
            self.ceph(f"config set osd {name} {value}")

    def flag(self, name):
        self.later(f"osd unset {name}")
        self.ceph(f"osd set {name}")

    def groups(self, pool):
        """The manager learns of a new pool's groups, and then of their OSDs, seconds later."""

        def placed():
            groups = self.ask(f"pg ls-by-pool {pool}").get("pg_stats", [])
            return all(group["acting_primary"] >= 0 for group in groups) and groups

        return eventually(placed)

    def await_clean(self, pool):
        def clean():
            return {group["state"] for group in self.groups(pool)} == {"active+clean"}

        eventually(clean)

    def pool(self, groups=4, kind=""):
        name = f"test-{secrets.token_hex(4)}"
        self.later(f"osd pool rm {name} {name} {SURE}")
        self.ceph(f"osd pool create {name} {groups} {groups} {kind}")
        self.ceph(f"osd pool application enable {name} rbd")
        return name

    def erasure_pool(self, root="default", groups=4):
        name = f"test-{secrets.token_hex(4)}"
        self.later(f"osd erasure-code-profile rm {name}")
        self.later(f"osd crush rule rm {name}")
        self.ceph(f"osd erasure-code-profile set {name} k=2 m=1 crush-root={root}")
        self.ceph(f"osd crush rule create-erasure {name} {name}")
        pool = self.pool(groups, f"erasure {name} {name}")
        self.ceph(f"osd pool set {pool} allow_ec_overwrites true")
        return pool

    def image(self, data_pool):
        """A filled image of small objects. Only its data lies in `data_pool`."""
        name = f"test-{secrets.token_hex(4)}"
        layout = f"--size={IMAGE_MIB}M --object-size=256K --image-feature=layering".split()
        self.run("rbd", "create", *layout, f"--data-pool={data_pool}", name)
        self.callback(self.run, "rbd", "rm", "--no-progress", name)
        self.fio(name, stock=True, rw="write", bs="256k", iodepth=4)
        return name

    def first_object(self, image):
        prefix = json.loads(self.run("rbd", "info", "--format=json", image))["block_name_prefix"]
        return f"{prefix}.{0:016x}"

    @staticmethod
    def job(image, client="", **options):
        job = {"ioengine": "rbd", "pool": "rbd", "rbdname": image, "bs": "4k", **options}
        # Without the scheduler no request is merged, so each reaches an OSD.
        settings = f"CEPH_ARGS=--rbd_cache=false --rbd_io_scheduler=none {client}"
        return ["env", settings, *fio.command({"verify_state_save": 0, **job})]

    def fio(self, image, *, stock=False, **options):
        command = self.job(image, **options)
        return fio.parse(self.cluster.run("client", command, stock=stock, timeout=600))

    @contextmanager
    def load(self, image, **options):
        """Runs fio again and again during the block. Each run must succeed."""
        stop = f"/run/stop-{secrets.token_hex(4)}"
        job = {"rw": "randrw", "iodepth": 8, "rate_iops": 100, "runtime": 3, "time_based": 1}
        loop = 'until rm "$0" 2>/dev/null; do "$@" >/dev/null || exit; done'
        command = ["sh", "-c", loop, stop, *self.job(image, **{**job, **options})]
        with self.cluster.spawn("client", command) as process:
            yield
            self.run("touch", stop)
            process.wait(300)

    def unit(self, osd, *verb):
        self.cluster.run(node_of(osd), ["systemctl", *verb, f"ceph-osd@{osd}"])

    def signal(self, osd, number):
        self.unit(osd, "kill", f"--signal={number.name}")

    def restart(self, osd):
        """Returns once the OSD serves requests."""
        self.cluster.run(node_of(osd), ["blkkin-osd-build", "restart", 200, osd], timeout=240)
