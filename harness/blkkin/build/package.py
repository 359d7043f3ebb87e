"""Wrapping an installed tree as a Debian package."""

import gzip
import hashlib
import shutil
from datetime import UTC, datetime
from email.utils import format_datetime
from pathlib import Path

from blkkin import __version__
from blkkin.build import root
from blkkin.build.component import Component, digest, files, resolve
from blkkin.build.series import Series
from blkkin.paths import PROJECT

_MAINTAINER = "BlkKin developers <blkkin@example.invalid>"
_ABOUT = """
 BlkKin traces block requests from QEMU to Ceph's BlueStore. Its packages
 install under /opt/blkkin, beside Debian's own QEMU and Ceph."""


def _notes(component: Component, name: str) -> list[Path]:
    """The files of that name that apply to a component, from the general to the particular."""
    folders = [PROJECT / "recipes", component.recipe]
    if component.series:
        folders.append(Series.named(component.series).directory)
    return [folder / name for folder in folders if (folder / name).exists()]


def key(component: Component) -> str:
    """Changes with all that `pack` adds to a tree."""
    code = Path(__file__)
    notes = [*_notes(component, "LICENSE"), *_notes(component, "lintian-overrides")]
    parts = [__version__, digest([code], code.parent), digest(notes, PROJECT)]
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:8]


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


def _write(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)


def _add_documents(component: Component, tree: Path, version: str, now: datetime) -> None:
    licences = _notes(component, "LICENSE")
    if component.series and (series := Series.named(component.series)).package:
        licences.append(series.upstream() / "debian/copyright")
    changelog = (
        f"{component.package} ({version}) trixie; urgency=medium\n\n"
        f"  * Built from BlkKin {__version__}.\n\n -- {_MAINTAINER}  {format_datetime(now)}\n"
    )
    documents = tree / "usr/share/doc" / component.package
    _write(documents / "copyright", b"\n".join(file.read_bytes() for file in licences))
    _write(documents / "changelog.gz", gzip.compress(changelog.encode(), mtime=0))
    overrides = b"".join(file.read_bytes() for file in _notes(component, "lintian-overrides"))
    _write(tree / "usr/share/lintian/overrides" / component.package, overrides)


def _built_using(component: Component) -> str:
    """Debian's revision of the upstream source, which `doctor` compares with a host's."""
    if not component.series or not (series := Series.named(component.series)).package:
        return ""
    revision = (series.upstream() / "debian/changelog").read_text().split()[1]
    return f"{series.package} (= {revision.strip('()')})"


def _scripts(component: Component, tree: Path) -> dict[str, str]:
    scripts = {}
    if (tree / "opt").exists():
        # dpkg removes /opt with the last package that has files in it.
        scripts["postrm"] = '[ -e "$DPKG_ROOT/opt" ] || mkdir -m 755 "$DPKG_ROOT/opt"'
    if (tree / "usr/lib/python3").exists():
        scripts["postinst"] = f"py3compile -p {component.package}"
        scripts["prerm"] = f"py3clean -p {component.package}"
    return {name: f"#!/bin/sh\nset -e\n{line}\n" for name, line in scripts.items()}


def _fix_modes(tree: Path) -> None:
    """Debian's modes, whatever the umask and the build system."""
    for path in (tree, *tree.rglob("*")):
        if not path.is_symlink():
            program = path.stat().st_mode & 0o100 and ".so" not in path.suffixes
            path.chmod(0o755 if path.is_dir() or program else 0o644)


def _checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "md5").hexdigest()


def pack(component: Component, tree: Path, destination: Path) -> None:
    """The version holds the time of the build, so that a later build is an upgrade."""
    now = datetime.now(UTC)
    version = f"{__version__}+{now:%Y%m%d%H%M%S}"
    _add_documents(component, tree, version, now)
    content = [file for file in files(tree) if not file.is_symlink()]
    needs = resolve(component.needs) if component.needs else []
    depends = [*_library_packages(tree), *(need.package for need in needs), *component.depends]
    fields = {
        "Package": component.package,
        "Version": version,
        "Architecture": root.run("dpkg", "--print-architecture").strip(),
        "Maintainer": _MAINTAINER,
        "Installed-Size": sum(file.stat().st_size // 1024 + 1 for file in content),
        "Section": "admin",
        "Priority": "optional",
        "Depends": ", ".join(depends),
        "Built-Using": _built_using(component),
        "Description": component.description + _ABOUT,
    }
    control = {
        "control": "".join(f"{name}: {value}\n" for name, value in fields.items() if value),
        "md5sums": "".join(f"{_checksum(file)}  {file.relative_to(tree)}\n" for file in content),
    }
    scripts = _scripts(component, tree)
    for name, text in (control | scripts).items():
        _write(tree / "DEBIAN" / name, text.encode())
    for name in scripts:
        (tree / "DEBIAN" / name).chmod(0o755)
    _fix_modes(tree)
    partial = tree.with_suffix(".deb")
    root.run(
        *("dpkg-deb", "--root-owner-group", "-Zgzip", "-z1", "--build"),
        *(root.inside(tree), root.inside(partial)),
    )
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(partial, destination)
