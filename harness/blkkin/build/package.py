"""Wrapping an installed tree as a Debian package."""

import shutil
import time
import tomllib
from pathlib import Path

from blkkin.build import root
from blkkin.build.component import Component, files
from blkkin.paths import PROJECT


def _is_program(file: Path) -> bool:
    if file.is_symlink():
        return False
    with file.open("rb") as stream:
        return stream.read(4) == b"\x7fELF"


def _library_packages(tree: Path) -> list[str]:
    programs = [root.inside(file) for file in files(tree) if _is_program(file)]
    if not programs:
        return []
    # dpkg-shlibdeps insists on running in a source package.
    control = tree.parent / "debian/control"
    control.parent.mkdir(exist_ok=True)
    control.write_text("Source: blkkin\n")
    folders = {str(Path(program).parent) for program in programs}
    found = root.run(
        *("env", "--chdir", root.inside(tree.parent)),
        *("dpkg-shlibdeps", "-O", "--ignore-missing-info", "--warnings=0"),
        *(f"-l{folder}" for folder in [*sorted(folders), "/opt/blkkin/lib"]),
        *programs,
    )
    return [name for name in found.strip().partition("=")[2].split(", ") if name]


def pack(component: Component, tree: Path, needs: list[Component], destination: Path) -> None:
    """The version holds the time of the build, so that a later build is an upgrade."""
    release = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["version"]
    depends = [*_library_packages(tree), *(need.package for need in needs), *component.depends]
    fields = {
        "Package": component.package,
        "Version": f"{release}+{time.strftime('%Y%m%d%H%M%S', time.gmtime())}",
        "Architecture": root.run("dpkg", "--print-architecture").strip(),
        "Maintainer": "BlkKin developers <blkkin@example.invalid>",
        "Section": "admin",
        "Priority": "optional",
        "Depends": ", ".join(depends),
        "Description": component.description,
    }
    (tree / "DEBIAN").mkdir(exist_ok=True)
    (tree / "DEBIAN/control").write_text(
        "".join(f"{name}: {value}\n" for name, value in fields.items() if value)
    )
    partial = tree.with_suffix(".deb")
    root.run(
        *("dpkg-deb", "--root-owner-group", "-Zzstd", "-z3", "--build"),
        *(root.inside(tree), root.inside(partial)),
    )
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(partial, destination)
