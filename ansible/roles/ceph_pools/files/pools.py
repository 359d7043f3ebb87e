#!/usr/bin/python3
"""Makes the RBD pools that are missing, names them, and waits until all are clean.

Usage: pools.py POOLS_AS_JSON PG_NUM SECONDS
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import rados
import rbd

pools, default_pg_num, seconds = json.loads(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
deadline = time.monotonic() + seconds
cluster = rados.Rados(conffile="/etc/ceph/ceph.conf", conf={"rados_osd_op_timeout": str(seconds)})
cluster.connect()


def ceph(prefix: str, **arguments: object) -> Any:
    command = json.dumps({"prefix": prefix, "format": "json", **arguments})
    status, output, words = cluster.mon_command(command, b"")
    if status != 0:
        sys.exit(f"ceph {prefix}: {words}")
    return json.loads(output) if output.strip() else None


def wait_for(what: str, condition: Callable[[], bool]) -> None:
    while not condition():
        if time.monotonic() > deadline:
            checks = ceph("health")["checks"].values()
            health = "; ".join(check["summary"]["message"] for check in checks)
            sys.exit(f"Waited {seconds} s for {what}. Ceph says: {health}")
        time.sleep(0.3)


def is_clean() -> bool:
    counts = ceph("status")["pgmap"].get("pgs_by_state", [])
    clean = sum(count["count"] for count in counts if "active+clean" in count["state_name"])
    return bool(clean >= sum(pool["pg_num"] for pool in ceph("osd dump")["pools"]))


wait_for("the OSDs to start", lambda: all(o["up"] or not o["in"] for o in ceph("osd dump")["osds"]))
for pool in pools:
    name, pg_num = pool["name"], int(pool.get("pg_num", default_pg_num))
    if not cluster.pool_exists(name):
        rule = "replicated_rule"
        if "root" in pool:
            rule = pool["root"]
            ceph("osd crush rule create-replicated", name=rule, root=pool["root"], type="host")
        ceph("osd pool create", pool=name, pg_num=pg_num, pgp_num=pg_num, rule=rule)
        print("created", name)
wait_for("the placement groups to be clean", is_clean)
for pool in pools:
    with cluster.open_ioctx(pool["name"]) as context:
        if not context.application_list():
            rbd.RBD().pool_init(context, False)
