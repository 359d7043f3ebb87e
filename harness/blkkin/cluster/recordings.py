"""Getting the collector's stores into folders of this machine."""

import hashlib
import json
import os
import socket
from pathlib import Path
from typing import Any

from blkkin import host
from blkkin.cluster.ssh import Node
from blkkin.errors import BadInput

OWN_STORE = "/var/lib/blkkin/store"
_RECORDINGS = "/var/lib/blkkin/recordings"


def store_folder(out: Path) -> Path:
    """`out` if it is empty or a store, and otherwise `out/store`.

    The collector takes the folder over, so it never gets one that holds anything else.
    """
    from blkkin.store.schema import MANIFEST

    for folder in (out.resolve(), out.resolve() / "store"):
        if folder.exists() and not folder.is_dir():
            raise BadInput(f"{folder} is not a folder.")
        if not folder.exists() or (folder / MANIFEST).is_file() or not any(folder.iterdir()):
            return folder
    raise BadInput(f"{out}/store holds other files than a store. Choose another folder.")


def folder_on_node(store: Path) -> str:
    name = hashlib.sha256(socket.gethostname().encode() + b":" + bytes(store)).hexdigest()[:16]
    return f"{_RECORDINGS}/{name}"


class Recordings:
    """Copies a store to the collector's host before a recording, and back after it."""

    def __init__(self, collector: Node, state: Path) -> None:
        self._collector = collector
        self._state = state
        self._file = state / "recording.json"

    def _saved(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._file.read_text()))
        except FileNotFoundError:
            return {}

    def _save(self, **fields: object) -> None:
        self._state.mkdir(parents=True, exist_ok=True)
        new = self._file.with_suffix(f".{os.getpid()}")
        new.write_text(json.dumps(self._saved() | fields))
        new.replace(self._file)

    def current(self) -> Path | None:
        """The folder of the recording that is under way, if it was given one."""
        saved = self._saved()
        return Path(saved["store"]) if saved.get("attached") else None

    def forget(self) -> None:
        self._file.unlink(missing_ok=True)

    def attach(self, store: Path) -> str:
        """Returns the folder in which the collector must write."""
        if self.current() != store:
            store.mkdir(parents=True, exist_ok=True)
            status = store.stat()
            self._lend(store)
            self._save(store=str(store), attached=True, owner=[status.st_uid, status.st_gid])
        return folder_on_node(store)

    def detach(self) -> None:
        """After the collector has left the folder."""
        if store := self.current():
            self._take_back(store)
            self._save(attached=False)

    def latest(self) -> Path:
        if store := self.current():
            self._update(folder_on_node(store), store)
        elif saved := self._saved():
            store = Path(saved["store"])
        else:
            store = self._state / "store"
            self._update(OWN_STORE, store)
        return store

    def _lend(self, store: Path) -> None:
        folder = folder_on_node(store)
        # The last one stays, so that recording into it again copies little.
        others = ["!", "-path", folder, "-exec", "rm", "-r", "{}", "+"]
        self._collector.run(["find", _RECORDINGS, "-mindepth", "1", "-maxdepth", "1", *others])
        host.run(self._collector.rsync("--delete", f"{store}/", f":{folder}/"))
        self._collector.run(["chown", "-R", "blkkin:", folder])

    def _take_back(self, store: Path) -> None:
        self._update(folder_on_node(store), store)

    def _update(self, folder: str, store: Path) -> None:
        # A store that is being written loses files during the copy. A second pass is quick.
        options = ("--mkpath", "--delete-after", "--delay-updates", "--modify-window=-1")
        copy = self._collector.rsync(*options, f":{folder}/", f"{store}/")
        host.run(["sh", "-c", '"$@" || "$@" || "$@"', "rsync", *copy])
