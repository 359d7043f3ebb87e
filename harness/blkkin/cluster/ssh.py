"""Running commands on nodes, over one shared SSH connection to each."""

import os
import secrets
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeVar

from blkkin.errors import Failure

Arguments = Sequence[str | int | Path]
_Result = TypeVar("_Result")

_SSH_FAILED = 255
_TIMED_OUT = 124
_GRACE_SECONDS = 5


def _words(arguments: Arguments) -> list[str]:
    return [str(argument) for argument in arguments]


@dataclass(frozen=True)
class Node:
    name: str
    address: str
    groups: frozenset[str]
    ssh_options: tuple[str, ...] = ()
    sudo: bool = False

    def ssh(self, *options: str) -> list[str]:
        """The start of an ssh command. Of an option given twice, ssh takes the first."""
        sockets = Path.home() / ".ansible/cp"
        sockets.mkdir(mode=0o700, parents=True, exist_ok=True)
        defaults = (
            *("BatchMode=yes", "ConnectTimeout=20", "ServerAliveInterval=10", "LogLevel=ERROR"),
            *("ControlMaster=auto", "ControlPersist=600", f"ControlPath={sockets}/blkkin-%C"),
        )
        return ["ssh", *options, *self.ssh_options, *(f"-o{option}" for option in defaults)]

    def command(self, arguments: Arguments, *options: str) -> list[str]:
        """A command for this machine that runs `arguments` on the node, as root."""
        words = ["sudo", "--non-interactive"] * self.sudo + _words(arguments)
        return [*self.ssh(*options), "--", self.address, f"exec {shlex.join(words)}"]

    def failure(self, arguments: Arguments, status: int, words: str) -> Failure:
        command = shlex.join(_words(arguments))[:300]
        words = "\n".join(words.strip().splitlines()[-15:])
        if status == _SSH_FAILED and (not words or "ssh" in words or "denied (" in words):
            return Failure(f"Cannot reach {self.name} ({self.address}) to run {command}\n{words}")
        return Failure(f"On {self.name}, {command} failed with status {status}:\n{words}")

    def run(
        self,
        arguments: Arguments,
        *,
        through: Arguments = (),
        input: str | bytes | None = None,
        timeout: float = 120,
    ) -> str:
        """`through` is a program that runs the command, and that errors do not mention."""
        limit = ["timeout", f"--kill-after={_GRACE_SECONDS}", f"{timeout:g}"]
        late = Failure(
            f"On {self.name}, {shlex.join(_words(arguments))[:300]} "
            f"did not finish in {timeout:g} s."
        )
        try:
            done = subprocess.run(
                self.command([*limit, *through, *arguments]),
                input=input.encode() if isinstance(input, str) else input or b"",
                capture_output=True,
                timeout=timeout + 6 * _GRACE_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise late from None
        if done.returncode == _TIMED_OUT:
            raise late
        if done.returncode != 0:
            words = (done.stderr or done.stdout).decode(errors="replace")
            raise self.failure(arguments, done.returncode, words)
        return done.stdout.decode(errors="replace")

    def rsync(self, *arguments: str) -> list[str]:
        """An rsync command in which a path that starts with a colon is on the node."""
        name = f"[{self.address}]" if ":" in self.address else self.address
        return [
            *("rsync", "--recursive", "--links", "--times", "--protect-args"),
            f"--rsh={shlex.join(self.ssh())}",
            *["--rsync-path=sudo --non-interactive rsync"] * self.sudo,
            *(name + word if word.startswith(":") else word for word in arguments),
        ]

    @contextmanager
    def spawn(self, arguments: Arguments, *, through: Arguments = ()) -> Iterator["Process"]:
        # A scope holds the process and all that it starts, also if they daemonize.
        scope = f"blkkin-job-{secrets.token_hex(6)}.scope"
        command = self.command(
            [
                *("systemd-run", "--quiet", "--scope", "--collect", f"--unit={scope}"),
                *(f"--property=TimeoutStopSec={_GRACE_SECONDS}", "--expand-environment=no"),
                *("sh", "-c", 'echo $$ && exec "$@"', "sh", *through, *arguments),
            ]
        )
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            ssh = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=errors)
            try:
                yield Process(self, arguments, ssh, output, errors)
            finally:
                try:
                    stop = '! systemctl --quiet is-active "$0" || systemctl stop "$0"'
                    self.run(["sh", "-c", f'{stop} || ! systemctl is-active "$0"', scope])
                finally:
                    ssh.kill()
                    ssh.communicate()


def _text(file: IO[bytes]) -> str:
    size = os.fstat(file.fileno()).st_size
    return os.pread(file.fileno(), size, 0).decode(errors="replace")


class Process:
    """A command that is running on a node."""

    def __init__(
        self,
        node: Node,
        arguments: Arguments,
        ssh: subprocess.Popen[bytes],
        output: IO[bytes],
        errors: IO[bytes],
    ) -> None:
        self._node = node
        self._arguments = arguments
        self._ssh = ssh
        self._output = output
        self._errors = errors
        while "\n" not in (first := _text(output)):
            try:
                status = ssh.wait(0.01)
            except subprocess.TimeoutExpired:
                continue
            if "\n" not in _text(output):
                raise node.failure(arguments, status, self.errors())
        self.pid = int(first.partition("\n")[0])
        """On the node."""

    def output(self) -> str:
        """Standard output so far."""
        return _text(self._output).partition("\n")[2]

    def errors(self) -> str:
        """Standard error so far."""
        return _text(self._errors)

    def write(self, text: str) -> None:
        """To standard input, which stays open until `wait`."""
        if self._ssh.stdin:
            self._ssh.stdin.write(text.encode())
            self._ssh.stdin.flush()

    def poll(self) -> int | None:
        """The exit status, or None while it runs."""
        return self._ssh.poll()

    def send_signal(self, number: signal.Signals) -> None:
        self._node.run(["kill", "-s", number.name, self.pid])

    def wait(self, timeout: float = 120, *, check: bool = True) -> str:
        """Returns standard output once the command has ended."""
        try:
            self._ssh.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise Failure(
                f"On {self._node.name}, {self._arguments[0]} did not finish in {timeout:g} s."
            ) from None
        if check and self._ssh.returncode != 0:
            words = self.errors() or self.output()
            raise self._node.failure(self._arguments, self._ssh.returncode, words)
        return self.output()


def on_each(nodes: Iterable[Node], work: Callable[[Node], _Result]) -> dict[str, _Result]:
    """Works on all nodes at once. If some fail, the others finish first."""
    with ThreadPoolExecutor(32) as pool:
        pending = {node.name: pool.submit(work, node) for node in nodes}
    return {name: future.result() for name, future in pending.items()}
