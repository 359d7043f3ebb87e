"""A host's set of daemons, on a segment of its own."""

import configparser
import os
import secrets
import shutil
import signal
import subprocess
import time
from pathlib import Path

from client import DEADLINE, Client

PROGRAMS = Path(os.environ["ARCHIPELAGO_PROGRAMS"])
ROLES = ("blockerb", "blockerm", "mapperd", "vlmcd")


def wait_until(condition):
    deadline = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)


class Host:
    def __init__(self, store, folder, **overrides):
        self.store = store
        self.segment = f"archipelago-test-{secrets.token_hex(4)}"
        self.config = folder / f"{self.segment}.conf"
        self.log = folder / f"{self.segment}.log"
        self.daemons = {}
        settings = configparser.ConfigParser()
        settings.read_dict(
            {
                "XSEG": {"SEGMENT_NAME": self.segment, "SEGMENT_SIZE": 512, "PEER_TIMEOUT": 100},
                "PEERS": {"ROLES": " ".join(ROLES)},
                "blockerb": {"portno_start": 1000, **store.settings("blocks")},
                "blockerm": {"portno_start": 1002, **store.settings("maps")},
                "mapperd": {
                    "type": "mapperd",
                    "portno_start": 1001,
                    "blockerb_port": 1000,
                    "blockerm_port": 1002,
                },
                "vlmcd": {
                    "type": "vlmcd",
                    "portno_start": 500,
                    "portno_end": 999,
                    "blocker_port": 1000,
                    "mapper_port": 1001,
                },
            }
        )
        settings.read_dict(overrides)
        with self.config.open("w") as file:
            settings.write(file)

    def command(self, role):
        program = self.store.program if role.startswith("blocker") else f"archip-{role}"
        return [PROGRAMS / program, "-c", self.config, role]

    def start(self, *roles, wait=True, through=()):
        with self.log.open("a") as log:
            for role in roles or ROLES:
                log.write(f"starting {role}\n")
                log.flush()
                self.daemons[role] = subprocess.Popen([*through, *self.command(role)], stderr=log)
        for role in (roles or ROLES) if wait else ():
            wait_until(lambda role=role: self._serves(role))

    def _serves(self, role):
        log = self.log.read_text()
        assert self.daemons[role].poll() is None, log
        return f"{role} serves" in log.rpartition(f"starting {role}\n")[2]

    def kill(self, *roles):
        for role in roles or list(self.daemons):
            daemon = self.daemons.pop(role)
            daemon.kill()
            assert daemon.wait() == -signal.SIGKILL, self.log.read_text()

    def stop(self, *roles):
        """A sanitizer's report shows here, as an exit status."""
        for role in roles or [role for role in reversed(ROLES) if role in self.daemons]:
            self.daemons[role].terminate()
            assert self.daemons[role].wait(DEADLINE) == 0, self.log.read_text()
            del self.daemons[role]

    def freeze(self, role):
        self.daemons[role].send_signal(signal.SIGSTOP)
        os.waitpid(self.daemons[role].pid, os.WUNTRACED)

    def thaw(self, role):
        self.daemons[role].send_signal(signal.SIGCONT)

    def remove(self):
        try:
            for role in self.daemons:
                self.thaw(role)
            self.stop()
        finally:
            for daemon in self.daemons.values():
                daemon.kill()
                daemon.wait()
            shutil.rmtree(f"/dev/shm/{self.segment}", ignore_errors=True)

    def spawn_vlmc(self, *arguments):
        command = [PROGRAMS / "vlmc", "-c", self.config, *map(str, arguments)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def vlmc(self, *arguments):
        vlmc = self.spawn_vlmc(*arguments)
        output, errors = vlmc.communicate(timeout=DEADLINE)
        assert vlmc.returncode == 0, errors
        return output

    def refusal(self, *arguments):
        vlmc = self.spawn_vlmc(*arguments)
        output, errors = vlmc.communicate(timeout=DEADLINE)
        assert vlmc.returncode == 255, output + errors
        return errors

    def create(self, volume, size, block_size=4096):
        self.vlmc("create", "-s", f"{size}B", "--block-size", block_size, volume)

    def client(self, volume):
        return Client(self.segment, volume)

    def read(self, volume, *extent):
        with self.client(volume) as client:
            return client.read(*extent)

    def write(self, volume, offset, data):
        with self.client(volume) as client:
            client.write(offset, data)
