"""Simulated requests for tests of the analysis, and a way to run its commands."""

import io
import json
import random
from contextlib import redirect_stdout

from blkkin.cli import app
from stores import EPOCH_NS, Span, Trace

US, MS, SECOND = 10**3, 10**6, 10**9
HOSTILE = '=1+1 </script><img src=x onerror="window.hit=1">\'; \x1b[31m[bold]{{7*7}}\nexec_prerun=x'

_USUAL_US = {"msgr.network": 60, "osd.queue": 30, "osd.apply": 50, "bluestore.kv_sync": 200}
_USUAL_US |= {"osd.dispatch": 10, "qemu.wakeup": 20}


def output(*arguments):
    """What `blkkin ARGUMENTS` prints. Its errors are raised."""
    with redirect_stdout(io.StringIO()) as text:
        app([str(argument) for argument in arguments], standalone_mode=False)
    return text.getvalue()


def rows(*arguments):
    return json.loads(output(*arguments, "--json"))


def healthy(stage, where, second):
    return 0


def _enclose(stage, children, **fields):
    """A span with a microsecond of its own on either side of its children."""
    start = min(child.start for child in children) - US
    end = max(child.start + child.duration for child in children) + US
    return Span(stage, start, end - start, children, **fields)


class _Write:
    """A write to three of the OSDs. `where` is a service, or the two hosts of a link."""

    def __init__(self, dice, fault, second, hosts):
        self.dice, self.fault, self.second, self.hosts = dice, fault, second, hosts
        self.now = 0

    def step(self, stage, service, **fields):
        where = {self.hosts[service], fields["peer_host"]} if "peer" in fields else service
        usual = _USUAL_US.get(stage, 0) * US * self.dice.lognormvariate(0, 0.2)
        length = round(usual + self.fault(stage, where, self.second))
        self.now += length
        place = {"host": self.hosts[service], "service": service}
        return [Span(stage, self.now - length, length, **place, **fields)] if length else []

    def round_trip(self, stage, sender, osd, replicas=(), **fields):
        self.now += US
        inside = self.step("msgr.network", sender, peer=osd, peer_host=self.hosts[osd])
        self.now += US
        work = [
            span
            for name in ("osd.dispatch", "osd.queue", "osd.wait_scrub", "osd.apply")
            for span in self.step(name, osd)
        ]
        fork, ends = self.now, []
        for replica in replicas:
            work.append(self.round_trip("osd.replica", osd, replica))
            ends.append(self.now)
            self.now = fork
        work += self.step("bluestore.kv_sync", osd)
        self.now = max([self.now, *ends]) + US
        inside.append(_enclose("osd.op", work, host=self.hosts[osd], service=osd))
        inside += self.step("msgr.network", osd, peer=sender, peer_host=self.hosts[sender])
        self.now += US
        return _enclose(stage, inside, peer=osd, **fields)

    def tree(self, name, copy_up):
        self.now = US
        osds = self.dice.sample(sorted(self.hosts.keys() - {"qemu"}), 3)
        spans = self.step("qemu.throttle", "qemu")
        self.now += US * copy_up
        trips = [
            self.round_trip("rados.attempt", "qemu", osds[0], osds[1:], object=name, pg="1.2")
            for _ in range(8 if copy_up else 1)
        ]
        self.now += US * copy_up
        spans += [_enclose("rbd.copyup", trips)] if copy_up else trips
        return _enclose("qemu.nbd", spans + self.step("qemu.wakeup", "qemu"))


def writes(
    fault=healthy,
    *,
    seconds=(0, 10),
    rate=40,
    seed=1,
    osds_per_host=1,
    objects=64,
    copy_up=lambda second: False,
    **fields,
):
    """`fault(stage, where, second)` gives the nanoseconds to add to one span."""
    dice = random.Random(seed)
    hosts = {f"osd.{i}": f"node{i // osds_per_host + 1}" for i in range(3 * osds_per_host)}
    traces = []
    for number in range(seconds[0] * rate, seconds[1] * rate):
        second = number / rate
        write = _Write(dice, fault, second, hosts | {"qemu": "client"})
        root = write.tree(f"rbd_data.{dice.randrange(objects)}", copy_up(second))
        traces.append(Trace(root, EPOCH_NS + number * SECOND // rate, **fields))
    return traces


def slow(stage, place, ns, since=0):
    """A fault in one service, or on the links that have all of a set of hosts."""

    def fault(at, where, second):
        here = (
            place <= where if isinstance(place, set) and isinstance(where, set) else where == place
        )
        return ns * (at == stage and second >= since and (here or place is None))

    return fault


def background(stage, host, service, seconds):
    """A short turn of work ten times a second."""
    return [
        Trace(Span(stage, 0, 5 * MS, host=host, service=service), EPOCH_NS + tenth * SECOND // 10)
        for tenth in range(10 * seconds[0], 10 * seconds[1])
    ]


def hostile_writes():
    """A slow replica, with hostile text wherever a user can choose a name."""
    traces = writes(slow("osd.apply", "osd.1", 5 * MS, since=6), vm=HOSTILE, volume=HOSTILE)
    for trace in traces:
        trace.root.children[0].object = trace.root.host = HOSTILE
        trace.root.annotations = {"address": HOSTILE}
    return traces
