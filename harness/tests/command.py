"""The `blkkin` command and the playbooks, as a user runs them."""

import json
import os
import subprocess
import sys

from blkkin.cluster import playbook
from blkkin.paths import PROJECT

BLKKIN = [sys.executable, "-m", "blkkin"]
PIP_INSTALL = ["-m", "pip", "--disable-pip-version-check", "install", "--quiet", "--no-compile"]


def environment(**variables):
    return os.environ | {"PYTHONPATH": str(PROJECT / "harness"), **variables}


def _run(command, status, input="", timeout=1200, **variables):
    done = subprocess.run(
        list(map(str, command)),
        env=environment(**variables),
        input=input,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == status, done.stdout[-4000:] + done.stderr
    assert "Traceback" not in done.stderr
    return done


def blkkin(*arguments, status=0, **options):
    return _run([*BLKKIN, *arguments], status, **options)


def table(*arguments, status=0):
    return json.loads(blkkin(*arguments, "--json", status=status).stdout)


def wheel(folder):
    """Builds the project's wheel in `folder`."""
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={folder}"]
    subprocess.run(build, cwd=PROJECT, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def install(wheel, folder):
    """Returns the environment in which Python finds the wheel's files, and not the checkout's."""
    _run([sys.executable, *PIP_INSTALL, "--no-deps", "--target", folder, wheel], 0)
    return {"PYTHONPATH": str(folder)}


def playbook_command(name, inventory, *arguments):
    program = os.path.join(os.path.dirname(sys.executable), "ansible-playbook")
    return [program, "-i", inventory, playbook.FOLDER / name, *arguments]


def play(name, inventory, *arguments, status=0):
    """Returns Ansible's output."""
    return _run(playbook_command(name, inventory, *arguments), status, LC_ALL="C.UTF-8").stdout
