"""The stored format agrees with that of GRNET's daemons, in both directions."""

import errno
import hashlib

import pytest
from stored import MANIFEST, decode_content, decode_map, filed_path, reference_objects

LIVE = {name: volume for name, volume in MANIFEST["volumes"].items() if volume["exists"]}


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def reference(store):
    for key, content in reference_objects().items():
        store[key] = content


def test_the_tests_own_decoder_agrees_with_the_manifest():
    for key, facts in MANIFEST["objects"].items():
        assert sha256(reference_objects()[key]) == facts["sha256"]
        assert str(filed_path(key.split("/")[1])) == facts["filed_path"]
    for name, volume in LIVE.items():
        assert sha256(decode_content(reference_objects(), name)) == volume["sha256"]


@pytest.mark.on_disk
def test_all_ten_volumes_give_the_manifests_result(reference, host):
    assert len(MANIFEST["volumes"]) == 10
    assert host.vlmc("list").split() == sorted(LIVE)
    for name, volume in LIVE.items():
        assert host.vlmc("info", name) == f"Volume {name}: size: {volume['size']}\n"
        assert sha256(host.read(name)) == volume["sha256"], name
    assert "no volume extra-removed" in host.refusal("info", "extra-removed")
    with pytest.raises(OSError) as error:
        host.read("extra-removed", 0, 512)
    assert error.value.errno == errno.ENOENT


def replay(host, op, volume, **given):
    if op == "write":
        pattern = bytes((given["seed"] + i) % 251 for i in range(given["length"]))
        host.write(volume, given["offset"], pattern)
    elif op == "create":
        host.create(volume, given["size"], given.get("blocksize", 4 << 20))
    elif op == "clone":
        size = ["-s", f"{given['size']}B"] if given["size"] else []
        host.vlmc("create", "--snap", given["snapshot"], *size, volume)
    else:
        host.vlmc(op, volume, *given.values())


@pytest.mark.on_disk
def test_replaying_the_operations_stores_the_same_objects(host, store):
    for operation in MANIFEST["operations"]:
        replay(host, **operation)

    # RADOS keeps a lock's object after the lock is gone.
    assert {key for key in store.names() if not key.endswith("_lock")} == set(reference_objects())
    for name in MANIFEST["volumes"]:
        assert decode_map(store, name) == decode_map(reference_objects(), name), name
    for key, content in reference_objects().items():
        if key.startswith("blocks/"):
            assert store[key] == content, key


def test_a_reference_clone_can_be_written_without_harm_to_its_snapshot(reference, host):
    host.write("golden-clone", 4188160, b"x" * 100)
    assert host.read("golden-clone", 4188160, 101) == b"x" * 100 + bytes([101])
    assert sha256(host.read("golden-snap")) == LIVE["golden-snap"]["sha256"]
