#!/usr/bin/python3
"""Prints, as JSON, what the roles and `blkkin doctor` need to know about this host.

Usage: survey.py [SUBNET]
"""

import ipaddress
import json
import os
import platform
import subprocess
import sys
from pathlib import Path


def output(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True).stdout
    except FileNotFoundError:
        return ""


def packages() -> dict[str, str]:
    listing = output("dpkg-query", "-Wf", "${db:Status-Status} ${Package} ${Version}\n")
    rows = (line.split() for line in listing.splitlines())
    return {row[1]: row[2] for row in rows if row[0] == "installed"}


def addresses() -> list[str]:
    links = json.loads(output("ip", "-4", "-json", "address", "show", "scope", "global") or "[]")
    return [entry["local"] for link in links for entry in link["addr_info"] if entry]


def listeners() -> list[dict[str, object]]:
    found: list[dict[str, object]] = []
    for line in output(
        "ss", "--no-header", "--tcp", "--listening", "--numeric", "--cgroup"
    ).splitlines():
        fields = line.split()
        address, _, port = fields[3].rpartition(":")
        found.append({"address": address, "port": int(port), "unit": fields[-1].rpartition("/")[2]})
    return found


def ceph_owner() -> str:
    """What manages Ceph here."""
    settings = Path("/etc/ceph/ceph.conf")
    if any(Path("/var/lib/ceph").glob("*-*-*-*-*/*/unit.run")):
        return "cephadm"
    if Path("/var/lib/rook").exists():
        return "Rook"
    if not settings.exists():
        return "nothing"
    return "blkkin" if b"Written by BlkKin" in settings.read_bytes() else "other"


def main() -> None:
    release = platform.freedesktop_os_release()
    own = addresses()
    subnet = ipaddress.ip_network(sys.argv[1], strict=False) if sys.argv[1:] else None
    facts = {
        "system": f"{release['ID']} {release.get('VERSION_ID', '')}".strip(),
        "architecture": output("dpkg", "--print-architecture").strip(),
        "packages": packages(),
        "addresses": [a for a in own if not subnet or ipaddress.ip_address(a) in subnet],
        "public_addresses": [a for a in own if ipaddress.ip_address(a).is_global],
        "listeners": listeners(),
        "ceph_owner": ceph_owner(),
        "in_container": os.path.exists("/run/systemd/container"),
    }
    print(json.dumps(facts))


main()
