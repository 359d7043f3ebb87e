"""One consistent set of a store's files, held open while the collector replaces them."""

import json
import os
import resource
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from blkkin.errors import BadInput, Failure
from blkkin.store.schema import FORMAT, MANIFEST, TABLES


@dataclass(frozen=True)
class Segment:
    """Files that were written together, by table. A trace lies in one segment."""

    files: dict[str, str]
    in_flight: int


def read_json(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}") from error
    except ValueError as error:
        raise BadInput(f"{file} is damaged: {error}") from error


class Snapshot:
    """An open file outlives its name, so a query may take as long as it likes."""

    def __init__(self, folder: Path) -> None:
        self._descriptors: list[int] = []
        manifest = read_json(folder / MANIFEST)
        while True:
            try:
                self.segments = self._open(folder, manifest)
                self.now_ns: int = manifest["now_ns"]
                return
            except FileNotFoundError as error:
                self.close()
                previous, manifest = manifest, read_json(folder / MANIFEST)
                if manifest == previous:
                    raise Failure(f"the store lacks its file {error.filename}") from error
            except OSError as error:
                raise Failure(f"cannot open {error.filename}: {error.strerror}") from error
            except (KeyError, TypeError) as error:
                raise BadInput(f"{folder / MANIFEST} is not a store's manifest") from error

    def _open(self, folder: Path, manifest: Any) -> list[Segment]:
        if manifest["format"] != FORMAT:
            raise BadInput(
                f"{folder} has store format {manifest['format']}; this BlkKin reads format {FORMAT}"
            )
        # DuckDB opens each file a second time.
        _allow_open_files(2 * sum(len(entry["tables"]) for entry in manifest["segments"]))
        return [
            Segment(
                {
                    table: self._hold(folder / table / f"{entry['name']}.parquet")
                    for table in entry["tables"]
                    if table in TABLES
                },
                entry["in_flight"],
            )
            for entry in manifest["segments"]
        ]

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())

    def __del__(self) -> None:
        self.close()

    def _hold(self, file: Path) -> str:
        self._descriptors.append(os.open(file, os.O_RDONLY))
        return f"/dev/fd/{self._descriptors[-1]}"


def _allow_open_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if count > soft // 4:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
