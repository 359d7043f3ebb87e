"""`blkkin trace`, and tracing that resumes by itself."""

import os

import pytest

from blkkin.store import open_store
from command import blkkin, table
from faults import eventually


def write(cluster, image, count=3):
    requests = ["-c", "write 0 4k"] * count
    cluster.run("client", ["qemu-io", "-f", "raw", "-t", "none", *requests, f"rbd:{image}"])


def writes(store):
    """How many complete writes each volume has."""
    with open_store(store) as opened:
        query = "select volume, count(*) n from traces where op = 'write' and state = 'complete'"
        return {row["volume"]: row["n"] for row in opened.rows(f"{query} group by all")}


def test_a_recording_is_live_in_its_folder_and_can_go_on(cluster, make_image, tmp_path):
    image, out = make_image(), tmp_path / "a recording"
    out.mkdir()
    os.chown(out, 1234, 1234)
    try:
        blkkin("trace", "start", "--sample", "all", "--out", out)
        states = {(row["recording"], row["settings"]) for row in table("trace", "status")}
        assert states == {(True, "sample all")}
        write(cluster, image)
        eventually(lambda: writes(out) == {image: 3})
        assert cluster.store == out
    finally:
        blkkin("trace", "stop")
    assert {(row["recording"], row["settings"]) for row in table("trace", "status")} == {
        (False, "sample off")
    }
    write(cluster, image)
    try:
        cluster.start_tracing("all", out=out)
        write(cluster, image, 2)
    finally:
        cluster.stop_tracing()
    assert writes(out) == {image: 5}
    assert {file.stat().st_uid for file in [out, *out.rglob("*")]} == {1234}
    assert "recordings" not in cluster.run("client", ["cat", "/proc/mounts"])


def test_new_settings_apply_to_the_recording_under_way(cluster, make_image, recording):
    first, second = make_image(), make_image()
    with recording(volumes=[first]) as store:
        for image in (first, second):
            write(cluster, image)
        blkkin("trace", "start", "--sample", "all", "--volume", second)
        for image in (first, second):
            write(cluster, image, 2)
    with open_store(store) as opened:
        sampled = "select volume, count(*) n from traces where op = 'write' and weight > 0"
        counts = {row["volume"]: row["n"] for row in opened.rows(f"{sampled} group by all")}
    assert counts == {first: 3, second: 2}


def test_without_a_folder_traces_go_to_the_clusters_store(cluster, make_image):
    image = make_image()
    try:
        cluster.start_tracing("all")
        write(cluster, image)
    finally:
        cluster.stop_tracing()
    assert writes(cluster.store)[image] == 3


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["trace", "start", "--sampel", "all"], "--sample"),
        (["trace", "start", "--sample", "half"], "1/N"),
        (["trace", "start", "--out", "/etc/passwd"], "not a folder"),
        (["up", "--no-biuld"], "--no-build"),
    ],
)
def test_a_mistake_changes_nothing(cluster, arguments, words):
    assert words in blkkin(*arguments, status=2).stderr
    assert not any(row["recording"] for row in cluster.tracing_status())


def resumes(cluster, image, store):
    before = writes(store).get(image, 0)

    def more():
        write(cluster, image, 1)
        return writes(store).get(image, 0) > before + 1

    eventually(more)


@pytest.mark.full
@pytest.mark.parametrize("unit", ["lttng-sessiond", "blkkin-relayd", "blkkin-agent"])
def test_tracing_resumes_after_a_killed_daemon(cluster, make_image, recording, unit):
    image = make_image()
    with recording() as store:
        for node in ("client", "node1"):
            cluster.run(node, ["systemctl", "kill", "--signal=KILL", "--kill-whom=main", unit])
        resumes(cluster, image, store)
