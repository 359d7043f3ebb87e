#!/usr/bin/python3
"""Makes Archipelago's missing pools and a key for them, and prints what it changed.

Usage: pools.py INSTANCES_AS_JSON PG_NUMS_AS_JSON
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

APPLICATION = "archipelago"
ENTITY = "client.archipelago"
KEYRING = Path(f"/etc/ceph/ceph.{ENTITY}.keyring")


def ceph(*arguments: str) -> str:
    result = subprocess.run(["ceph", *arguments], capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"ceph {' '.join(arguments)}: {result.stderr}")
    return result.stdout


def rule_of(pool: str) -> str:
    return str(json.loads(ceph("osd", "pool", "get", pool, "crush_rule", "-fjson"))["crush_rule"])


def make_pools(wanted: dict[str, tuple[str, int]]) -> None:
    """`wanted` gives for each name the pool whose rule it takes, and its number of PGs."""
    pools = {p["pool_name"]: p for p in json.loads(ceph("osd", "pool", "ls", "detail", "-fjson"))}
    for name, (like, pg_num) in wanted.items():
        if name not in pools:
            rule = ["--rule", rule_of(like)] if like in pools else []
            ceph("osd", "pool", "create", name, str(pg_num), *rule)
        if APPLICATION not in pools.get(name, {}).get("application_metadata", {}):
            # Ceph refuses this for a pool that another application uses.
            ceph("osd", "pool", "application", "enable", name, APPLICATION)
            print("created", name)


def make_key(pools: list[str]) -> None:
    # The profile lets a restarted radosd blocklist the one that died.
    caps = {"mon": "profile rbd", "osd": ", ".join(f"allow rwx pool={name}" for name in pools)}
    keyring = ceph("auth", "get-or-create", ENTITY)
    if json.loads(ceph("auth", "get", ENTITY, "-fjson"))[0]["caps"] != caps:
        ceph("auth", "caps", ENTITY, *(word for cap in caps.items() for word in cap))
        print("allowed", *pools)
    if not KEYRING.exists() or KEYRING.read_text() != keyring:
        KEYRING.touch(0o640)
        shutil.chown(KEYRING, group="archipelago")
        KEYRING.write_text(keyring)
        print("wrote", KEYRING)


def main() -> None:
    instances, pg_nums = map(json.loads, sys.argv[1:])
    wanted = {
        f"{instance['name']}-{kind}": (instance.get("like", ""), pg_num)
        for instance in instances
        for kind, pg_num in pg_nums.items()
    }
    make_pools(wanted)
    make_key(sorted(wanted))


main()
