"""Prints what runs on this host, as JSON. It is sent to nodes, so it imports none of ours."""

import json
import re
import subprocess
from itertools import pairwise
from pathlib import Path

_STOCK_PROGRAMS = {"blkkin-ceph": "/usr/bin/ceph-osd", "blkkin-qemu": "/usr/bin/qemu-img"}


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout
    except FileNotFoundError:
        return ""


def _packages() -> dict[str, str]:
    listing = _output(
        "dpkg-query", "-Wf", "${db:Status-Status} ${Package} ${Version}\n", "*blkkin*"
    )
    rows = (line.split() for line in listing.splitlines())
    return {row[1]: row[2] for row in rows if row[0] == "installed"}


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
    stock = {name: Path(file) for name, file in _STOCK_PROGRAMS.items()}
    state = {
        "packages": _packages(),
        "services": _services(),
        "processes": _processes(),
        "control": control.read_text(errors="replace") if control.exists() else None,
        "selected": [file.parent.name.removesuffix(".service.d") for file in selected],
        "switching": [file.name for file in Path("/var/lib/blkkin/switching").glob("*")],
        # A packaged file's time is that of the package's release.
        "stock_times": {name: f.stat().st_mtime for name, f in stock.items() if f.exists()},
    }
    print(json.dumps(state))


if __name__ == "__main__":
    main()
