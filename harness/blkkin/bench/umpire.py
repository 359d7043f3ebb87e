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


class Player:
    def __init__(self, command: list[str]) -> None:
        self.shell = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0)
        self.pid = 0
        self.seconds = 0.0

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

    def cpu_seconds(self) -> float:
        threads = Path(f"/proc/{self.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def play(self, until: float) -> None:
        start = time.monotonic()
        os.kill(self.pid, signal.SIGCONT)
        time.sleep(max(0, until - start))
        os.kill(self.pid, signal.SIGSTOP)
        self.seconds += time.monotonic() - start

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
        before = [player.cpu_seconds() for player in players]
        start = time.monotonic()
        for number in range(turns * len(players)):
            players[number % len(players)].play(start + (number + 1) * turn)
        used = [player.cpu_seconds() - cpu for player, cpu in zip(players, before, strict=True)]
        last_end = start + len(players) * turn + runtime
        time.sleep(max(0, last_end + _MARGIN_SECONDS - time.monotonic()))
        played = [
            {"seconds": player.seconds, "fio_cpu_seconds": cpu, "output": player.finish()}
            for player, cpu in zip(players, used, strict=True)
        ]
    json.dump(played, sys.stdout)


if __name__ == "__main__":
    play(**json.load(sys.stdin))
