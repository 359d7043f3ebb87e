"""What can be built: one folder of `recipes/` each, and the content that a build depends on."""

import hashlib
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from blkkin.build.series import Series
from blkkin.errors import BadInput
from blkkin.paths import PROJECT

# Left in a checkout by editors and by builds run by hand.
GENERATED = ("__pycache__", "target", ".cache")

# No compiler reads these.
_NOT_COMPILED = ("check.sh", "LICENSE", "lintian-overrides")


@dataclass(frozen=True)
class Component:
    name: str
    package: str
    description: str
    minutes: float
    """A cold build on two cores."""
    disk_gib: float
    build_packages: list[str]
    folders: list[str] = field(default_factory=list)
    """Of the project. They keep their names in the source tree."""
    series: str = ""
    """In place of `folders`: the source tree is this series' upstream, patched."""
    patch_count: int | None = None
    """Apply only so many of the series' patches."""
    needs: list[str] = field(default_factory=list)
    """Components whose files the build uses. Only their headers cause a rebuild."""
    depends: list[str] = field(default_factory=list)
    """Debian packages needed at run time, besides shared libraries."""
    check_packages: list[str] = field(default_factory=list)
    """What the recipe's `check.sh` needs besides."""
    optional: bool = False
    """Built only when named."""

    @property
    def recipe(self) -> Path:
        return PROJECT / "recipes" / self.name

    def patches(self) -> list[Path]:
        return Series.named(self.series).patches()[: self.patch_count] if self.series else []

    def inputs(self) -> list[Path]:
        """The files that are compiled, or that say how."""
        inputs = [self.recipe, *(PROJECT / folder for folder in self.folders), *self.patches()]
        if self.series:
            series = Series.named(self.series)
            inputs.append(
                series.upstream() if series.folder else series.directory / "upstream.toml"
            )
        return [file for path in inputs for file in files(path) if file.name not in _NOT_COMPILED]


def files(path: Path) -> Iterator[Path]:
    if path.is_dir():
        for child in sorted(path.iterdir()):
            if child.name not in GENERATED:
                yield from files(child)
    elif path.exists():
        yield path


def digest(paths: Iterable[Path], base: Path) -> str:
    """Of the files' content and their names below `base`."""
    summary = hashlib.sha256()
    for path in paths:
        for file in files(path):
            summary.update(bytes(file.relative_to(base)) + b"\0")
            summary.update(hashlib.sha256(file.read_bytes()).digest())
    return summary.hexdigest()[:16]


def _settings(recipe: Path) -> dict[str, Any]:
    """With `like`, another recipe's are the defaults."""
    own = tomllib.loads((recipe / "component.toml").read_text())
    return {**_settings(recipe.with_name(own.pop("like"))), **own} if "like" in own else own


def resolve(names: Iterable[str]) -> list[Component]:
    """The named components, or all that are not optional, each after those it needs."""
    known = {
        file.parent.name: Component(file.parent.name, **_settings(file.parent))
        for file in sorted(PROJECT.glob("recipes/*/component.toml"))
    }
    pending = list(names) or [name for name, component in known.items() if not component.optional]
    needs: dict[str, list[str]] = {}
    while pending:
        name = pending.pop(0)
        if name not in known:
            raise BadInput(f"There is no component {name!r}. Choose from {', '.join(known)}.")
        if name not in needs:
            needs[name] = known[name].needs
            pending += needs[name]
    return [known[name] for name in TopologicalSorter(needs).static_order()]
