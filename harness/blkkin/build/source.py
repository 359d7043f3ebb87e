"""A component's source tree in the work folder, changed no more than the project has."""

import shutil
from pathlib import Path

from blkkin import host
from blkkin.build import root
from blkkin.build.component import GENERATED, Component
from blkkin.build.series import Series
from blkkin.paths import PROJECT


def copy_changes(source: Path, destination: Path, *options: str) -> None:
    """Files with the same content keep their time, so nothing rebuilds for them."""
    destination.mkdir(parents=True, exist_ok=True)
    rsync = ["rsync", "--recursive", "--links", "--perms", "--checksum"]
    host.run([*rsync, *options, f"{source}/", f"{destination}/"])


def _remove_former_files(staged: Path, source: Path) -> None:
    """Only files that were once copied in go: Ceph builds ISA-L inside its source tree."""
    listing = source.with_name("src.files")
    present = host.run(["find", ".", "!", "-type", "d", "-print0"], cwd=staged)
    if listing.exists():
        for name in set(listing.read_text().split("\0")) - set(present.split("\0")):
            (source / name).unlink(missing_ok=True)
    listing.write_text(present)


def _update_source(component: Component, source: Path) -> None:
    staged = source.with_name("staged")
    shutil.rmtree(staged, ignore_errors=True)
    ignore = shutil.ignore_patterns(*GENERATED)
    if component.series:
        series = Series.named(component.series)
        if series.folder:
            shutil.copytree(series.upstream(), staged, symlinks=True, ignore=ignore)
        else:
            # Hard links are safe: git replaces a file that it patches.
            host.run(["cp", "--archive", "--link", series.upstream(), staged])
        series.apply(staged, component.patches())
    for folder in component.folders:
        shutil.copytree(PROJECT / folder, staged / folder, symlinks=True, ignore=ignore)
    staged.mkdir(exist_ok=True)
    _remove_former_files(staged, source)
    copy_changes(staged, source, "--force")
    shutil.rmtree(staged)


def work_folders(component: Component) -> tuple[Path, Path]:
    """The source tree, brought up to date, and the folder for objects."""
    source, objects = (root.WORK / component.name / name for name in ("src", "build"))
    objects.mkdir(parents=True, exist_ok=True)
    _update_source(component, source)
    return source, objects
