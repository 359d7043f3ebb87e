"""The Vagrantfile, with Debian's Vagrant and libvirt."""

import json
import subprocess

import pytest

import machines
from blkkin.bench import guest
from command import BLKKIN, blkkin


@pytest.fixture(scope="module", autouse=True)
def vagrant():
    machines.install_vagrant()


def validate(folder, **settings):
    command = ["vagrant", "validate", "--ignore-provider"]
    variables = machines.variables(folder, **settings)
    return subprocess.run(command, env=variables, capture_output=True, text=True)


def test_the_vagrantfile_is_valid(tmp_path):
    done = validate(tmp_path, STORAGE_MACHINES=" 5\r", DISKS=2)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("name", "value"), [("MEMORY_MIB", "4G"), ("DRIVER", "xen"), ("VAGRANT_SUBNET", "10.1.2.3")]
)
def test_a_wrong_setting_is_named(tmp_path, name, value):
    done = validate(tmp_path, **{name: value})
    assert done.returncode == 1 and f'BLKKIN_{name} is "{value}". Give' in done.stderr


@pytest.mark.full
def test_vagrant_up_gives_a_cluster_on_which_every_request_is_traced(cluster, tmp_path):
    driver = {"kvm": "kvm", "tcg": "qemu"}[guest.accelerator(cluster)]
    variables = machines.variables(tmp_path, BOX="own", DRIVER=driver, CPUS=1, DISK_GIB=3)
    blkkin("box", tmp_path / "own.box")
    with machines.libvirt(tmp_path, driver) as beside:

        def run(*command):
            subprocess.run([*beside, *command], env=variables, check=True, timeout=3600)

        run("vagrant", "box", "add", "--no-tty", "--name=own", tmp_path / "own.box")
        run("vagrant", "up", "--no-tty")
        short = ["--workload=mixed-4k", "--rounds=1", "--volume-size=64M", "--modes=stopped,live"]
        run(*BLKKIN, "bench", "-i", tmp_path / "state/hosts.yml", "--out", tmp_path / "run", *short)
        run("vagrant", "destroy", "--force")
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["environment"]["nodes"] == "client, node1, node2, node3"
    assert summary["rows"][-1]["traces_complete"] == summary["rows"][-1]["requests"] > 0
