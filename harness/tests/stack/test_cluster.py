"""Commands on a running cluster, and the playbook's guards."""

import json
import re
import signal
import subprocess

import pytest

from blkkin.errors import Failure
from command import BLKKIN, blkkin, environment, play, table
from faults import eventually

AWKWARD = ["a b", "", "$(reboot)", "`id`; 'x' \"y\"", "*", "-n", "%h ${HOME}", "é\nz"]
ECHO = ["python3", "-c", "import json, sys; print(json.dumps(sys.argv[1:]))", *AWKWARD]


def sleepers(cluster, seconds):
    return cluster.run("node2", ["sh", "-c", f"pgrep -xf 'sleep {seconds}' || true"]).split()


def test_arguments_stay_text(cluster):
    assert json.loads(cluster.run("node1", ECHO)) == AWKWARD
    with cluster.spawn("node1", ECHO) as process:
        assert json.loads(process.wait()) == AWKWARD
    assert json.loads(blkkin("exec", "node1", "--", *ECHO).stdout) == AWKWARD


def test_a_failure_names_host_command_and_error(cluster):
    with pytest.raises(Failure, match=r"On node2, ls /nowhere failed with status 2:\n.*No such"):
        cluster.run("node2", ["ls", "/nowhere"])
    with pytest.raises(Failure, match=r"On node2, sleep 4001 did not finish in 0\.3 s"):
        cluster.run("node2", ["sleep", 4001], timeout=0.3)
    assert not sleepers(cluster, 4001)


def test_spawn_leaves_not_even_a_daemon(cluster):
    with cluster.spawn("node2", ["sh", "-c", "setsid --fork sleep 4002; exec sleep 4002"]) as job:
        eventually(lambda: len(sleepers(cluster, 4002)) == 2)
        assert str(job.pid) in sleepers(cluster, 4002)
    assert not sleepers(cluster, 4002)


def test_exec_passes_input_and_status(cluster):
    done = blkkin("exec", "client", "--", "sh", "-c", "cat; exit 7", input="text", status=7)
    assert done.stdout == "text"
    assert "client, node1" in blkkin("exec", "nod1", "--", "true", status=2).stderr


def test_an_interrupted_exec_ends_its_command(cluster):
    command = [*BLKKIN, "exec", "node2", "--", "sleep", "4003"]
    with subprocess.Popen(command, env=environment(), stdin=subprocess.DEVNULL) as caller:
        try:
            eventually(lambda: sleepers(cluster, 4003))
        finally:
            caller.send_signal(signal.SIGTERM)
    eventually(lambda: not sleepers(cluster, 4003))


def test_which_programs_get_the_patched_libraries(cluster):
    python = ["python3", "-c", "import rbd; print(open('/proc/self/maps').read())"]
    assert "/opt/blkkin/ceph/lib/librbd" in cluster.run("client", python)
    assert "/opt/blkkin" not in cluster.run("client", python, stock=True)
    assert cluster.run("client", ["which", "qemu-img"]) == "/opt/blkkin/qemu/bin/qemu-img\n"
    loaded = cluster.run(
        "client", ["python3", "-c", "import os; os.system('LD_DEBUG=libs rbd -v 2>&1')"]
    )
    assert re.search(r"calling init: (/usr)?/lib/\S+/librbd", loaded)


def test_each_pool_lies_on_its_own_build(cluster):
    builds = {row["service"]: row["detail"] for row in table("status")}
    for pool, osds, build in (("rbd", [0, 1, 2], "patched"), ("rbd-stock", [3, 4, 5], "stock")):
        groups = json.loads(cluster.run("client", ["ceph", "pg", "ls-by-pool", pool, "-fjson"]))
        assert {tuple(sorted(group["up"])) for group in groups["pg_stats"]} == {tuple(osds)}
        assert all(builds[f"ceph-osd@{osd}"].startswith(build) for osd in osds)


def test_ceph_wants_a_key_and_our_services_are_not_root(cluster):
    with pytest.raises(Failure, match="error connecting to the cluster"):
        cluster.run("client", ["ceph", "--keyring=/dev/null", "--auth-client-required=none", "df"])
    users = cluster.run("client", ["ps", "-C", "blkkin-collector,lttng-relayd,java", "-ouser="])
    assert users.split() == ["blkkin"] * 4


def test_cpu_time_is_counted_once(cluster):
    before = cluster.cpu_seconds()
    cluster.run("node3", ["python3", "-c", "import time\nwhile time.process_time() < 0.5: pass"])
    after = cluster.cpu_seconds()
    assert 0.5 <= after["other"] - before["other"] < 2
    assert 0 < before["ceph-osd@0"] <= after["ceph-osd@0"]
    assert {"lttng-sessiond", "blkkin-agent", "blkkin-collector", "blkkin-zipkin"} < after.keys()


def test_doctor_names_the_missing_step(cluster):
    def problems(status):
        rows = table("doctor", status=status)
        return [(row["where"], row["finding"]) for row in rows if row["result"] == "problem"]

    assert problems(0) == []
    cluster.run("node2", ["systemctl", "stop", "blkkin-relayd"])
    try:
        assert problems(1) == [("node2", "blkkin-relayd is not running.")]
    finally:
        cluster.run("node2", ["systemctl", "start", "blkkin-relayd"])


def test_a_second_run_of_the_playbook_changes_nothing(cluster):
    output = play("site.yml", cluster.inventory)
    assert re.findall(r"changed=(\d+)", output) == ["0"] * 4, output


def test_a_taken_port_is_named(cluster):
    with cluster.spawn("client", ["socat", "TCP-LISTEN:9412,fork", "/dev/null"]):
        eventually(lambda: cluster.run("client", ["ss", "-Hltn", "sport = 9412"]))
        output = play("site.yml", cluster.inventory, "-eblkkin_zipkin_port=9412", status=2)
    assert re.search(r"Port 9412 is taken by blkkin-job-\S+ Stop it, or set blkkin_zip", output)
    assert "changed: " not in output


def test_a_device_that_holds_anything_is_refused_untouched(cluster):
    fill = {
        "node1": ('mke2fs -q -t ext4 "$0"', "holds ext4"),
        "node2": ('echo label:gpt | sfdisk -q "$0"', "holds PMBR gpt"),
        "node3": ('echo data | dd of="$0" bs=1M seek=9 conv=notrunc', "is a file with data in it"),
    }
    device = "/var/tmp/precious"
    sums = {}
    try:
        for node, (command, _) in fill.items():
            script = f'truncate -s 16M "$0" && {command} && sha256sum "$0"'
            sums[node] = cluster.run(node, ["sh", "-c", script, device])
        output = play("site.yml", cluster.inventory, f"-eceph_osd_devices={device}", status=2)
        for node, (_, words) in fill.items():
            assert f"{device} {words}, so it was left untouched" in output
            assert cluster.run(node, ["sha256sum", device]) == sums[node]
        assert "changed: " not in output
    finally:
        for node in fill:
            cluster.run(node, ["rm", "-f", device])
