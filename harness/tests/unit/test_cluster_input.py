"""What users type for `up` and `trace start`: samples, names, folders and inventories."""

import os

import pytest

from blkkin import cluster as clusters
from blkkin.cluster import control, inventory, nodes
from blkkin.cluster.recordings import store_folder
from blkkin.cluster.site import Site
from blkkin.errors import BadInput, Failure
from blkkin.store.schema import MANIFEST


@pytest.mark.parametrize(
    ("typed", "line"), [("all", "all"), (" ALL ", "all"), ("1 / 16", "1/16"), ("300/s", "300/s")]
)
def test_samples(typed, line):
    assert control.render(typed) == f"sample {line}\n"


@pytest.mark.parametrize("typed", ["", "off", "0/s", "1/0", "2/3", "10", "5%", "1/99999999999"])
def test_a_wrong_sample_is_refused_with_the_choices(typed):
    with pytest.raises(BadInput, match="all, 1/N"):
        control.render(typed)


@pytest.mark.parametrize(
    ("typed", "ns"), [("5ms", 5_000_000), ("1.5 s", 1_500_000_000), ("250µs", 250_000)]
)
def test_times(typed, ns):
    assert control.render("all", typed).endswith(f"keep-slower-than {ns}ns\n")


@pytest.mark.parametrize("typed", ["5", "0ms", "-1ms", "5min", "1,5ms", "90000s"])
def test_a_wrong_time_is_refused(typed):
    with pytest.raises(BadInput, match="such as 5ms"):
        control.render("all", typed)


def test_naming_volumes_turns_the_others_off():
    assert control.render("1/2", None, ["rbd/a b"], ["web"]) == (
        "sample off\nsample 1/2 vm web\nsample 1/2 volume rbd/a b\n"
    )


def test_a_name_cannot_add_a_setting():
    with pytest.raises(BadInput, match="name of a volume"):
        control.render("all", volumes=["a\nsample all"])


def test_roots_at_the_osd_go_by_volume_and_not_by_vm():
    assert control.render("all", volumes=["rbd/a"], root="osd").endswith("rbd/a\nroot osd\n")
    with pytest.raises(BadInput, match="does not know VMs"):
        control.render("all", vms=["web"], root="osd")
    with pytest.raises(BadInput, match="not a root"):
        control.render("all", root="qemu")


def test_the_collector_never_gets_a_folder_with_other_files(tmp_path):
    assert store_folder(tmp_path) == tmp_path
    assert store_folder(tmp_path / "new") == tmp_path / "new"
    (tmp_path / "notes.txt").touch()
    assert store_folder(tmp_path) == tmp_path / "store"
    (tmp_path / "store").mkdir()
    (tmp_path / "store/photo.png").touch()
    with pytest.raises(BadInput, match="holds other files"):
        store_folder(tmp_path)
    (tmp_path / "store" / MANIFEST).touch()
    assert store_folder(tmp_path) == store_folder(tmp_path / "store") == tmp_path / "store"
    with pytest.raises(BadInput, match="not a folder"):
        store_folder(tmp_path / "notes.txt")


@pytest.mark.parametrize("command", [clusters.up, clusters.down, clusters.require_running])
def test_the_local_cluster_asks_for_root(monkeypatch, command):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(Failure, match="needs root"):
        command()


@pytest.mark.parametrize(
    ("limit", "check", "words"),
    [("MEMORY_GIB", nodes.require_memory, "of memory"), ("DISK_GIB", nodes.require_disk, "disk")],
)
def test_a_host_that_is_too_small_is_told_so(monkeypatch, limit, check, words):
    monkeypatch.setattr(nodes, limit, 10**9)
    with pytest.raises(Failure, match=words):
        check()


@pytest.mark.parametrize(
    ("name", "value"),
    [("BLKKIN_CLUSTER", "12"), ("BLKKIN_SUBNET", "10.0.0.1/24"), ("BLKKIN_SUBNET", "10.0.0.0/30")],
)
def test_a_wrong_variable_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(BadInput, match=name):
        Site.selected().wanted_subnet()


INI = """\
[collector]
head ansible_host=127.0.0.2

[osds]
disk[1:2] ansible_user=root

[all:vars]
ansible_user=deploy
ansible_port={{ 2000 + 22 }}
"""
YAML = """\
all:
  vars: {ansible_user: deploy, ansible_port: 2022}
  children:
    collector:
      hosts:
        head: {ansible_host: 127.0.0.2}
    osds:
      hosts:
        disk[1:2]: {ansible_user: root}
"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("my hosts.ini", INI.encode()),
        ("hosts", ("# Ours\n" + INI.replace("\n", "  \r\n").replace(" an", "\tan")).encode()),
        ("hosts.yml", YAML.replace("\n", "\r\n").encode("utf-8-sig")),
    ],
)
def test_inventories_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    cluster = inventory.describe(tmp_path / name)
    assert cluster.nodes == ["disk1", "disk2", "head"]
    assert [node.name for node in cluster.group("osds")] == ["disk1", "disk2"]
    head = cluster.node("head")
    assert (head.address, head.ssh_options, head.sudo) == (
        "127.0.0.2",
        ("-ldeploy", "-p2022"),
        True,
    )
    assert not cluster.node("disk1").sudo
    assert cluster.zipkin_url == "http://127.0.0.2:9411"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "does not exist"),
        (INI.encode("utf-8-sig"), "byte-order mark"),
        (INI.encode("utf-16"), "byte-order mark"),
        (INI.replace("[collector]", "[colector]").encode(), "one host in the group collector"),
        (INI.replace("=deploy", "=deploy  # ours").encode(), "line 8 .* the comment"),
        (INI.replace("[osds]", "[osds").encode(), "Failed to parse"),
    ],
)
def test_an_unusable_inventory_is_refused_with_the_cause(tmp_path, content, words):
    if content:
        (tmp_path / "hosts.ini").write_bytes(content)
    with pytest.raises(BadInput, match=words):
        inventory.describe(tmp_path / "hosts.ini")


@pytest.mark.parametrize(
    ("sample", "slower_than", "kernel", "bursts"),
    [
        ("1/100", None, True, True),
        ("1/99", None, True, False),
        ("1/1000", None, False, False),
        ("1/1000", "5ms", True, False),
        ("1000/s", None, True, False),
        ("all", None, True, False),
    ],
)
def test_only_sparse_kernel_tracing_is_in_bursts(sample, slower_than, kernel, bursts):
    assert ("bursts on\n" in control.render(sample, slower_than, kernel=kernel)) == bursts
