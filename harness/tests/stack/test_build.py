"""The build, the series and the library as users meet them."""

import os
import re
import shutil
import subprocess

import pytest

from blkkin.build import builder, root
from blkkin.build.series import Series
from blkkin.paths import CACHE, PROJECT


@pytest.mark.parametrize("name", ["archipelago", "qemu", "rados"])
def test_a_series_applies_with_plain_git_am(name, tmp_path):
    series = Series.named(name)
    patches, upstream = series.patches(), series.upstream()
    text = "".join(patch.read_text() for patch in patches)
    for file in set(re.findall(r"^--- a/(.*)", text, re.MULTILINE)):
        if (upstream / file).exists():
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(upstream / file, tmp_path / file)

    git = ["git", "-C", tmp_path, "-c", "user.name=Tester", "-c", "user.email=t@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "-m", "upstream"], ["am", *patches]):
        subprocess.run([*git, *step], check=True, stdout=subprocess.DEVNULL)
    assert int(subprocess.check_output([*git, "rev-list", "--count", "HEAD"])) == len(patches) + 1


def test_the_example_in_the_manual_builds_with_pkg_config_and_runs():
    builder.install_in_root(builder.build(["libblkkin"])["libblkkin"])
    code = re.search(r"```c\n(.*?)```", (PROJECT / "docs/library.md").read_text(), re.DOTALL)[1]
    script = """
        cd /dev/shm
        printf %s "$0" | cc -Wall -Werror -xc - $(pkg-config --cflags --libs blkkin)
        LD_LIBRARY_PATH=/opt/blkkin/lib ./a.out && echo ran
    """
    assert root.run("sh", "-ec", script, code) == "ran\n"


def refusal(*command, cache=CACHE, **options):
    env = {**os.environ, "BLKKIN_CACHE": str(cache), "PYTHONPATH": str(PROJECT / "harness")}
    done = subprocess.run(command, env=env, capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr and not done.stdout
    return done.returncode, done.stderr.splitlines()[-1]


@pytest.mark.parametrize("command", ["demo", "build"])
def test_too_little_disk_is_refused_before_any_work(command, tmp_path):
    small = f'mount -t tmpfs -o size=64m tmpfs "$0" && python -m blkkin {command}'
    status, message = refusal("unshare", "--mount", "sh", "-c", small, tmp_path, cache=tmp_path)
    assert status == 1 and re.search(r"needs [\d.]+ GiB of free disk space and has 0.1", message)


@pytest.mark.parametrize("command", ["demo", "build", "test"])
def test_without_root_the_message_says_to_use_sudo(command):
    # In a user namespace with no mapping, the process is nobody but can still read the checkout.
    status, message = refusal("unshare", "--user", "python", "-m", "blkkin", command)
    assert status == 1 and "needs root" in message and "sudo" in message


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["demo", "--kep"], "--keep"),
        (["demo", "--path", "rdb"], "Choose from"),
        (["build", "qemo"], "Choose from"),
        (["bench", "--out", "unused", "--workload", "papr"], "paper"),
        (["bench", "--out", "unused", "--modes", "of,live"], "off, stopped, live"),
        (["bench", "--out", "unused", "--sample", "1/0"], "1/N"),
        (["bench", "--out", "unused", "--rounds", "0"], "from 1 to"),
    ],
)
def test_a_misspelt_option_gets_one_message_with_the_choices(arguments, words, tmp_path):
    status, message = refusal(PROJECT / "blkkin", *arguments, cwd=tmp_path)
    assert status == 2 and words in message
    assert not list(tmp_path.iterdir())
