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
        )
        for file in (PROJECT / "libblkkin/stages").glob("*.toml")
        for row in tomllib.loads(file.read_text(encoding="utf-8")).get("stage", [])
    ]
    return {stage.name: stage for stage in sorted(found, key=lambda stage: stage.number)}
