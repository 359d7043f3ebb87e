"""The project's own linters and tests."""

import subprocess
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from blkkin import host, progress
from blkkin.build import builder, root
from blkkin.build.component import Component, resolve
from blkkin.build.source import work_folders
from blkkin.errors import BadInput, Failure
from blkkin.paths import PROJECT

Command = Sequence[str | Path]


def _shell_scripts() -> list[str]:
    listed = host.run(["git", "ls-files", "-z"], cwd=PROJECT).split("\0")
    files = [name for name in listed if (PROJECT / name).is_file() and not name.endswith(".j2")]
    starts = (b"#!/bin/sh", b"#!/bin/bash")
    return [name for name in files if (PROJECT / name).read_bytes().startswith(starts)]


def _lint() -> list[Command]:
    host.require_programs(git="git")
    return [
        ["ruff", "check"],
        ["ruff", "format", "--check"],
        ["mypy"],
        ["shellcheck", *_shell_scripts()],
        ["ansible-lint", "--offline", "--profile=production", "ansible"],
    ]


def _pytest(folder: str, full: bool) -> list[Command]:
    host.require_programs(chromium="chromium")
    return [["pytest", "-q", "--durations=5", folder, *([] if full else ["-m", "not full"])]]


def _stack(full: bool) -> list[Command]:
    builder.build()
    return _pytest("harness/tests/stack", full)


def _component(component: Component, full: bool) -> list[Command]:
    builder.build([component.name])
    root.prepare(component.check_packages)
    source, objects = work_folders(component)
    script = f"/project/recipes/{component.name}/check.sh"
    arguments = [root.inside(source), root.inside(objects), *["--full"] * full]
    return [root.command(["bash", script, *arguments])]


def _passes(command: Command) -> bool:
    with subprocess.Popen(command, cwd=PROJECT, stdin=subprocess.DEVNULL) as process:
        try:
            return process.wait() == 0
        except KeyboardInterrupt:
            # pytest takes its cluster down when interrupted; the build root can only be killed.
            if command[0] == "unshare":
                process.kill()
            process.wait()
            raise


def run(names: Sequence[str], *, full: bool) -> None:
    """Runs the named parts, or all. A failed part does not stop the others."""
    host.require_checkout("Testing")
    parts: dict[str, Callable[[], list[Command]]] = {
        "lint": _lint,
        "unit": partial(_pytest, "harness/tests/unit", full),
        **{
            component.name: partial(_component, component, full)
            for component in resolve(())
            if (component.recipe / "check.sh").exists()
        },
        "stack": partial(_stack, full),
    }
    for name in names:
        if name not in parts:
            raise BadInput(f"There is no part {name!r}. Choose from {', '.join(parts)}.")
    if not names:
        host.require_root("Testing on the real stack")

    failed = []
    for name in names or parts:
        commands = parts[name]()
        progress.note(f"== {name}")
        start = time.monotonic()
        passed = [_passes(command) for command in commands]
        verdict = "passed" if all(passed) else "FAILED"
        progress.note(f"== {name} {verdict} in {progress.duration(time.monotonic() - start)}")
        failed += [name] * (not all(passed))
    if failed:
        raise Failure(f"These parts failed: {', '.join(failed)}.")
    progress.note("All parts passed.")
