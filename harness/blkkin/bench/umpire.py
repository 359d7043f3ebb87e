"""Runs on a node: lets several fio processes take short turns, and prints what each had.

Standard input is JSON: `commands`, and the times below, in seconds. Each command is a shell
whose child fio stops itself when it is ready, and ends if it wakes after its `runtime`.
"""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

_START_SECONDS = 120
_MARGIN_SECONDS = 0.1


def _idle_seconds() -> float:
    """Of all CPUs. Unlike the busy times, the kernel measures it and does not sample it."""
    with Path("/proc/stat").open() as stat:
        idle, waiting_for_io = map(int, stat.readline().split()[4:6])
    return (idle + waiting_for_io) / os.sysconf("SC_CLK_TCK")


class Player:
    def __init__(self, command: list[str]) -> None:
        self.shell = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0)
        self.pid = 0
        self.seconds = self.busy_seconds = 0.0

    def kill(self) -> None:
        if self.shell.poll() is None:
            os.killpg(self.shell.pid, signal.SIGKILL)

    def await_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        children = Path(f"/proc/{self.shell.pid}/task/{self.shell.pid}/children")
        while self.shell.poll() is None and time.monotonic() < deadline:
            try:
                self.pid = int(children.read_text())
                if "(fio) T" in Path(f"/proc/{self.pid}/stat").read_text():
                    return
            except (OSError, ValueError):
                pass  # The shell is between two commands.
            time.sleep(0.02)
        sys.exit("fio did not start.")

    def play(self, until: float) -> None:
        idle, start = _idle_seconds(), time.monotonic()
        os.kill(self.pid, signal.SIGCONT)
        time.sleep(max(0, until - start))
        os.kill(self.pid, signal.SIGSTOP)
        seconds = time.monotonic() - start
        self.seconds += seconds
        self.busy_seconds += seconds * (os.cpu_count() or 1) - (_idle_seconds() - idle)

    def finish(self) -> str:
        os.kill(self.pid, signal.SIGCONT)
        output = self.shell.communicate()[0]
        if self.shell.returncode:
            sys.exit("fio failed.")
        return output


def play(commands: list[list[str]], turns: int, turn: float, runtime: float) -> None:
    with ExitStack() as stack:
        players = [Player(command) for command in commands]
        for player in players:
            stack.callback(player.kill)
        for player in players:
            player.await_ready()
        start = time.monotonic()
        for number in range(turns * len(players)):
            players[number % len(players)].play(start + (number + 1) * turn)
        last_end = start + len(players) * turn + runtime
        time.sleep(max(0, last_end + _MARGIN_SECONDS - time.monotonic()))
        played = [
            {"seconds": each.seconds, "busy_seconds": each.busy_seconds, "output": each.finish()}
            for each in players
        ]
    json.dump(played, sys.stdout)


if __name__ == "__main__":
    play(**json.load(sys.stdin))
