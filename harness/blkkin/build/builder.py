"""Builds components whose content has no package in the cache yet."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from blkkin import host, progress
from blkkin.build import package as packaging
from blkkin.build import root
from blkkin.build.component import Component, digest, resolve
from blkkin.build.source import copy_changes, work_folders
from blkkin.errors import Failure
from blkkin.paths import CACHE, PROJECT

PACKAGES = CACHE / "packages"
"""Holds `PACKAGE.deb`, the newest build that was asked for, of each component."""

_ROOT_GIB = 3.0
_KEPT_BUILDS = 3


def _key(component: Component) -> str:
    headers = root.ROOT / "opt/blkkin/include"
    key = digest(component.inputs(), PROJECT)
    return f"{key}-{digest([headers], headers)}" if component.needs else key


def _cached(component: Component) -> Path:
    """Where the package for the component's present content is, or will be."""
    return PACKAGES / component.name / f"{_key(component)}.{packaging.key(component)}.deb"


def _compiled(component: Component) -> Path | None:
    """A package with the present programs, however it was packed."""
    return next((PACKAGES / component.name).glob(f"{_key(component)}.*"), None)


def _run_recipe(component: Component, folders: list[Path], step: progress.Step) -> None:
    log = CACHE / "logs" / f"{component.name}.log"
    log.parent.mkdir(exist_ok=True)
    script = f"/project/recipes/{component.name}/build.sh"
    command = root.command(["bash", script, *map(root.inside, folders)])
    with (
        log.open("wb", buffering=0) as file,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as recipe,
    ):
        try:
            for line in recipe.stdout or ():
                file.write(line)
                if counts := re.match(rb"\[(\d+)/(\d+)\]", line):
                    step.fraction = int(counts[1]) / int(counts[2])
        except BaseException:
            recipe.kill()
            raise
    if recipe.returncode != 0:
        lines = log.read_text(errors="replace").splitlines()
        errors = [line for line in lines if re.search(r"error\b|No space left", line, re.I)]
        words = "\n".join(line[:300] for line in (errors[:10] or lines[-10:]))
        raise Failure(f"Building {component.name} failed:\n{words}\nThe whole log is {log}")


def _build(component: Component, package: Path) -> None:
    source, objects = work_folders(component)
    installed = source.with_name("dest")
    with progress.step(f"Building {component.name}", component.minutes * 60) as step:
        shutil.rmtree(installed, ignore_errors=True)
        installed.mkdir()
        _run_recipe(component, [source, objects, installed], step)
        packaging.pack(component, installed, package)


def _repack(component: Component, compiled: Path, package: Path) -> None:
    with (
        progress.step(f"Packing {component.name}", 10),
        tempfile.TemporaryDirectory(dir=root.WORK) as scratch,
    ):
        installed = Path(scratch) / "dest"
        host.run(["dpkg-deb", "--extract", compiled, installed])
        packaging.pack(component, installed, package)


def _publish(component: Component, package: Path) -> Path:
    package.touch()
    builds = sorted(package.parent.glob("*.deb"), key=lambda file: -file.stat().st_mtime)
    for old in builds[_KEPT_BUILDS:]:
        old.unlink()
    current = PACKAGES / f"{component.package}.deb"
    if not (current.exists() and current.samefile(package)):
        current.unlink(missing_ok=True)
        os.link(package, current)
    return current


def install_in_root(package: Path) -> None:
    with tempfile.TemporaryDirectory(dir=root.WORK) as scratch:
        host.run(["dpkg-deb", "--extract", package, scratch])
        copy_changes(Path(scratch) / "opt/blkkin", root.ROOT / "opt/blkkin", "--delete")


def cost(names: Iterable[str] = ()) -> tuple[float, float]:
    """At most how many minutes, on two cores, and how many GiB of disk `build` will take."""
    stale = [component for component in resolve(names) if not _compiled(component)]
    gib = sum(
        component.disk_gib for component in stale if not (root.WORK / component.name).exists()
    )
    if not root.ROOT.exists():
        gib += _ROOT_GIB
    return sum(component.minutes for component in stale), gib


def build(names: Iterable[str] = ()) -> dict[str, Path]:
    """Returns each component's package. Without names, builds all that are not optional."""
    names = list(names)
    components = resolve(names)
    host.require_root("Building")
    host.require_disk(CACHE, cost(names)[1] + 0.5)
    host.require_programs(git="git", rsync="rsync")
    root.prepare([package for component in components for package in component.build_packages])
    needed = {name for component in components for name in component.needs}
    packages = {}
    for component in components:
        with host.exclusive(CACHE / f"{component.name}.lock", f"a build of {component.name}"):
            package = _cached(component)
            if not (compiled := _compiled(component)):
                _build(component, package)
            elif not package.exists():
                _repack(component, compiled, package)
            packages[component.name] = _publish(component, package)
            if component.name in needed:
                install_in_root(package)
    return packages
