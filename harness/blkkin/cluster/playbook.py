"""Running Ansible, and turning its failures into one message."""

import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

from blkkin.errors import Failure
from blkkin.paths import CACHE, PROJECT

FOLDER = PROJECT / "ansible"

Event = Mapping[str, Any]

_GRACE_SECONDS = 5


def environment() -> dict[str, str]:
    return {
        "PATH": f"{Path(sys.executable).parent}:{os.environ.get('PATH', os.defpath)}",
        "LC_ALL": "C.UTF-8",
        "BLKKIN_CACHE": str(CACHE),
        "PYTHONWARNINGS": "ignore",
        "ANSIBLE_NOCOLOR": "1",
        "ANSIBLE_FORKS": os.environ.get("ANSIBLE_FORKS", "20"),
        "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "1",
        # ansible-runner would turn this off.
        "ANSIBLE_HOST_KEY_CHECKING": os.environ.get("ANSIBLE_HOST_KEY_CHECKING", "1"),
    }


def error_text(result: Mapping[str, Any]) -> str:
    if failed := [item for item in result.get("results", ()) if item.get("failed")]:
        return "\n".join(map(error_text, failed))
    words = next(filter(None, map(result.get, ("stderr", "stdout", "msg", "censored"))), "")
    return "\n".join(str(words).strip().splitlines()[-15:])


def _message(events: list[Event], output: list[str]) -> str:
    hosts: dict[tuple[str, str], list[str]] = {}
    for event in events:
        hosts.setdefault((event["task"], error_text(event["res"])), []).append(event["host"])
    failures = [
        f'On {", ".join(sorted(names))}, the step "{task}" failed:\n{words}'
        for (task, words), names in hosts.items()
    ]
    return "\n".join(failures or ["Ansible failed:", *output[-15:]])


def run(
    playbook: str,
    inventory: Path,
    *,
    variables: Mapping[str, object] | None = None,
    options: str = "",
    on_event: Callable[[str, Event], None] = lambda kind, event: None,
) -> None:
    """`on_event` gets Ansible's events, such as `runner_on_ok`, as they happen."""
    import ansible_runner

    failures: list[Event] = []
    output: list[str] = []
    cancelled = threading.Event()
    pid = 0

    def handle(event: Event) -> bool:
        nonlocal pid
        kind, data = event["event"], event.get("event_data", {})
        if kind == "playbook_on_start":
            pid = event["pid"]
        output.extend(line for line in event.get("stdout", "").splitlines() if line.strip())
        if kind in ("runner_on_failed", "runner_on_unreachable") and not data.get("ignore_errors"):
            failures.append(data)
        on_event(kind, data)
        return False

    with (
        tempfile.TemporaryDirectory(prefix="blkkin-ansible-") as scratch,
        ThreadPoolExecutor() as pool,
    ):
        running = pool.submit(
            ansible_runner.run,
            private_data_dir=scratch,
            project_dir=str(Path.cwd()),
            playbook=str(FOLDER / playbook),
            inventory=[str(inventory.absolute())],
            extravars=dict(variables or {}),
            cmdline=options,
            envvars=environment(),
            settings={"pexpect_timeout": 0.2},
            quiet=True,
            event_handler=handle,
            cancel_callback=cancelled.is_set,
        )
        try:
            runner = running.result()
        finally:
            # Cancelling is a SIGKILL, which Ansible's workers would outlive.
            if pid and not running.done():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGTERM)
                wait([running], _GRACE_SECONDS)
            cancelled.set()
    if runner.rc != 0:
        raise Failure(_message(failures, output))
