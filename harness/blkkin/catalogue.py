"""The stage catalogue, as `libblkkin/stages/` defines it."""

import tomllib
from dataclasses import dataclass
from functools import cache

from blkkin.paths import PROJECT


@dataclass(frozen=True)
class Stage:
    number: int
    name: str
    layer: str
    kind: str
    means: str
    background: bool
    asynchronous: bool
    detour: bool
    """Extra I/O that a plain request does not need. `why` charges it with its descendants."""
    hindered_by: tuple[str, ...]
    """The background stages that can lengthen this one."""
    unprovoked: str | None
    """Why no test makes this stage occur."""


@cache
def stages() -> dict[str, Stage]:
    """Every stage by name, in the order of their numbers, which is that of the stack."""
    found = [
        Stage(
            row["number"],
            row["name"],
            file.stem,
            row["kind"],
            row["means"],
            row.get("background", False),
            row.get("async", False),
            row.get("detour", False),
            tuple(row.get("hindered_by", ())),
            row.get("unprovoked"),
        )
        for file in (PROJECT / "libblkkin/stages").glob("*.toml")
        for row in tomllib.loads(file.read_text(encoding="utf-8")).get("stage", [])
    ]
    return {stage.name: stage for stage in sorted(found, key=lambda stage: stage.number)}
