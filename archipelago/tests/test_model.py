"""Random operations on many volumes agree with a model in memory."""

import random
from dataclasses import dataclass

import pytest
from client import READ, WRITE
from hosts import ROLES
from stored import decode_content

NAMES = [f"volume-{number}" for number in range(12)]


@dataclass
class Volume:
    content: bytearray
    snapshot: bool = False


class Model:
    def __init__(self, host, seed):
        self.host, self.random, self.volumes = host, random.Random(seed), {}

    def pick(self, snapshot=None):
        names = [n for n, v in self.volumes.items() if snapshot in (None, v.snapshot)]
        return self.random.choice(names) if names else None

    def add(self, name, volume, *arguments):
        """Any name is tried, so that those in use are refused and removed ones come back."""
        if name in self.volumes:
            self.host.refusal(*arguments)
            return False
        self.host.vlmc(*arguments)
        self.volumes[name] = volume
        return True

    def create(self):
        name, size = self.random.choice(NAMES), self.random.randint(1, 100_000)
        block = f"--block-size={self.random.choice([1024, 4096, 65536, 4 << 20])}"
        self.add(name, Volume(bytearray(size)), "create", f"-s{size}B", block, name)

    def snapshot(self):
        if source := self.pick():
            name = self.random.choice(NAMES)
            copy = Volume(self.volumes[source].content.copy(), snapshot=True)
            self.add(name, copy, "snapshot", source, name)

    def clone(self):
        if source := self.pick(snapshot=True):
            name = self.random.choice(NAMES)
            content = self.volumes[source].content + bytes(self.random.choice([0, 1, 9000]))
            self.add(name, Volume(content), "create", "--snap", source, f"-s{len(content)}B", name)

    def rename(self):
        if source := self.pick():
            name = self.random.choice(NAMES)
            if self.add(name, self.volumes[source], "rename", source, name):
                del self.volumes[source]

    def grow(self):
        if name := self.pick(snapshot=False):
            self.volumes[name].content += bytes(self.random.randint(1, 9000))
            self.host.vlmc("resize", f"-s{len(self.volumes[name].content)}B", name)

    def remove(self):
        if name := self.pick():
            self.host.vlmc("remove", name)
            del self.volumes[name]

    def extents(self, name):
        """Some that do not overlap, and so can be in flight together."""
        size = len(self.volumes[name].content)
        edges = sorted(self.random.sample(range(size + 1), min(size + 1, 8)))
        return list(zip(edges[::2], edges[1::2], strict=False))

    def write(self):
        if name := self.pick(snapshot=False):
            content = self.volumes[name].content
            with self.host.client(name) as client:
                for start, end in self.extents(name):
                    content[start:end] = data = self.random.randbytes(end - start)
                    client.submit(WRITE, start, data=data)
                client.drain()
                if self.random.random() < 0.3:
                    client.close()

    def read(self):
        if name := self.pick():
            extents = self.extents(name)
            with self.host.client(name) as client:
                for start, end in extents:
                    client.submit(READ, start, end - start)
                assert client.drain() == [self.volumes[name].content[s:e] for s, e in extents]

    def restart(self):
        role = self.random.choice(ROLES)
        self.random.choice([self.host.kill, self.host.stop])(role)
        self.host.start(role)


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.on_disk)])
def test_volumes_agree_with_the_model(host, store, seed, effort):
    model = Model(host, seed)
    weights = {model.write: 8, model.read: 6, model.create: 2, model.snapshot: 3, model.clone: 3}
    weights |= {model.remove: 3, model.rename: 1, model.grow: 1, model.restart: 0.5}
    for step in model.random.choices(list(weights), weights.values(), k=150 * effort):
        step()

    assert len(model.volumes) >= 3
    assert host.vlmc("list").split() == sorted(model.volumes)
    for name, volume in model.volumes.items():
        assert host.read(name) == volume.content
        assert decode_content(store, name) == volume.content
