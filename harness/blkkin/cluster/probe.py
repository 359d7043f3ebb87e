"""Prints what runs on this host, as JSON. It is sent to nodes, so it imports none of ours."""

import json
import re
import subprocess
from itertools import pairwise
from pathlib import Path

_APPARMOR = Path("/etc/apparmor.d/abstractions")


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout
    except FileNotFoundError:
        return ""


def _installed(*fields: str) -> list[list[str]]:
    columns = "\t".join(f"${{{field}}}" for field in ("db:Status-Status", *fields))
    rows = (line.split("\t") for line in _output("dpkg-query", "-Wf", columns + "\n").splitlines())
    return [row[1:] for row in rows if row[0] == "installed"]


def _packages() -> dict[str, str]:
    return {name: version for name, version in _installed("Package", "Version") if "blkkin" in name}


def _newer_stock() -> dict[str, str]:
    """For each of our packages whose source is behind a stock package here, that one's version."""
    rows = _installed("Package", "Built-Using", "source:Package", "source:Version")
    return {
        name: version
        for name, used, _, _ in rows
        if "blkkin" in name and (ours := re.match(r"(\S+) \(= (\S+)\)", used))
        for version in sorted({version for _, _, source, version in rows if source == ours[1]})
        if subprocess.call(["dpkg", "--compare-versions", version, "gt", ours[2]]) == 0
    }


def _services() -> dict[str, str]:
    patterns = ("blkkin-*.service", "ceph-*@*.service", "lttng-sessiond.service")
    listing = _output("systemctl", "list-units", "--all", "--plain", "--no-legend", *patterns)
    rows = (line.split() for line in listing.splitlines())
    return {row[0].removesuffix(".service"): row[3] for row in rows if row[1] == "loaded"}


def _vm_name(arguments: list[str]) -> str | None:
    """libvirt writes `-name guest=NAME,debug-threads=on`, with commas in NAME doubled."""
    for option, value in pairwise(arguments):
        if option in ("-name", "--name"):
            name = re.match(r"(?:guest=)?((?:[^,]|,,)*)", value)
            return name[1].replace(",,", ",") if name else value
    return None


def _process(folder: Path) -> dict[str, object] | None:
    """An OSD or a QEMU."""
    program = folder.joinpath("exe").readlink().name.removesuffix(" (deleted)")
    if program != "ceph-osd" and not program.startswith(
        ("qemu-system", "qemu-storage", "qemu-nbd")
    ):
        return None
    maps = folder.joinpath("maps").read_text(errors="replace")
    arguments = folder.joinpath("cmdline").read_text(errors="replace").split("\0")
    unit = re.search(r"/(ceph-osd@\d+)\.service", folder.joinpath("cgroup").read_text())
    return {
        "pid": int(folder.name),
        "program": program,
        "unit": unit[1] if unit else None,
        "vm": _vm_name(arguments),
        "patched": "/libblkkin.so" in maps,
        "configured": "/blkkin/lttng.so" in maps,
        "outdated": bool(re.search(r" /opt/blkkin/.* \(deleted\)$", maps, re.MULTILINE)),
    }


def _processes() -> list[dict[str, object]]:
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            found.append(_process(folder))
        except OSError:  # It has ended, or is the kernel's.
            continue
    return [process for process in found if process]


def main() -> None:
    control = Path("/etc/blkkin/control")
    selected = Path("/etc/systemd/system").glob("ceph-osd@*.service.d/blkkin.conf")
    state = {
        "packages": _packages(),
        "services": _services(),
        "processes": _processes(),
        "control": control.read_text(errors="replace") if control.exists() else None,
        "selected": [file.parent.name.removesuffix(".service.d") for file in selected],
        "switching": [file.name for file in Path("/var/lib/blkkin/switching").glob("*")],
        "newer_stock": _newer_stock(),
        "lacks_apparmor_rules": (_APPARMOR / "libvirt-qemu").exists()
        and not (_APPARMOR / "libvirt-qemu.d/blkkin").exists(),
    }
    print(json.dumps(state))


if __name__ == "__main__":
    main()
