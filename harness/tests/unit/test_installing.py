"""The ways to get the command: ./blkkin in a checkout, a wheel, and pip with a git URL."""

import os
import sys
import zipfile

import pytest

from blkkin import host
from blkkin.paths import PROJECT
from command import PIP_INSTALL, blkkin, install, wheel

EXAMPLE = PROJECT / "results/slow-replica"

# What builds and set-up read, with each file's content and whether it can be run.
INPUTS = """
import os
from blkkin.build.component import digest, files, resolve
from blkkin.paths import PROJECT
names = [recipe.parent.name for recipe in PROJECT.glob("recipes/*/component.toml")]
inputs = [path for component in resolve(names) for path in component.inputs()]
for path in sorted({*inputs, *(PROJECT / name for name in ("ansible", "patches", "recipes"))}):
    for file in files(path):
        print(file.relative_to(PROJECT), digest([file], PROJECT), os.access(file, os.X_OK))
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return wheel(tmp_path_factory.mktemp("dist"))


@pytest.fixture(scope="module")
def installed(built, tmp_path_factory):
    return install(built, tmp_path_factory.mktemp("site-packages"))


def inputs(python, environment):
    return host.run([python, "-P", "-c", INPUTS], env=environment).splitlines()


def inputs_of_checkout():
    return inputs(sys.executable, {"PYTHONPATH": str(PROJECT / "harness")})


def test_a_wheel_builds_from_the_same_inputs_as_the_checkout(installed):
    assert inputs(sys.executable, installed) == inputs_of_checkout()


def test_a_wheel_leaves_out_results_and_is_small(built):
    assert not [name for name in zipfile.ZipFile(built).namelist() if "results/" in name]
    assert built.stat().st_size < 3_000_000


def test_a_wheel_runs_in_an_empty_folder(installed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "bluestore.kv_sync" in blkkin("why", EXAMPLE, **installed).stdout
    assert "needs a checkout" in blkkin("test", status=1, **installed).stderr


@pytest.mark.full
def test_pip_installs_from_a_git_url(tmp_path):
    host.run([sys.executable, "-m", "venv", tmp_path / "venv"])
    python, alone = tmp_path / "venv/bin/python", {"PYTHONPATH": ""}
    host.run([python, *PIP_INSTALL, f"git+{PROJECT.as_uri()}"], env=alone)
    host.run(
        [python.with_name("blkkin"), "report", EXAMPLE, "--out=r.html"], cwd=tmp_path, env=alone
    )
    assert "bluestore.kv_sync" in (tmp_path / "r.html").read_text()
    assert {line.split()[0] for line in inputs(python, alone)} == {
        line.split()[0] for line in inputs_of_checkout()
    }


@pytest.mark.full
def test_the_checkout_installs_only_what_a_command_needs(tmp_path):
    cache = {"BLKKIN_CACHE": str(tmp_path / "blkkin"), "XDG_CACHE_HOME": str(tmp_path)}

    def run(*arguments):
        """Returns what is installed afterwards."""
        host.run([PROJECT / "blkkin", *arguments], env=cache)
        return set(os.listdir(next(tmp_path.glob("blkkin/venv/lib/*/site-packages"))))

    run("--help")
    run("stages")
    run("sql", EXAMPLE, "SELECT min(start_ns) FROM traces")
    run("diff", EXAMPLE, EXAMPLE)
    for command in ("why", "breakdown", "slowest", "top", "profile"):
        assert not run(command, EXAMPLE) & {"numpy", "ansible", "pytest"}
    assert not run("report", EXAMPLE, "--out", tmp_path / "r.html") & {"ansible", "pytest"}
    assert run("up", "--help") & {"ansible", "pytest"} == {"ansible"}
