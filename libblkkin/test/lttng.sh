#!/bin/bash
# SPDX-License-Identifier: MIT
# With the real LTTng: a program follows sessions, and outlives the session daemon.
# Usage: lttng.sh PROGRAM, in what ../bench/private-lttng.sh sets up.
set -euo pipefail
echo 'sample all' >"$BLKKIN_CONTROL"

start_daemon_and_session() {
    lttng-sessiond --no-kernel --daemonize
    lttng --quiet create --output "/run/$1"
    lttng --quiet enable-event --userspace blkkin:batch
    lttng --quiet start
}
expect() {
    read -r -t 60 state <&"${program[0]}"
    [ "$state" = "$1" ]
}

start_daemon_and_session first
coproc program { exec "$1"; }
pid=$!
expect recording
# With sampling on, it would take the stop for an outage.
echo 'sample off' >"$BLKKIN_CONTROL"
lttng --quiet stop
expect idle
lttng --quiet start
expect recording

kill -KILL "$(cat /run/lttng/lttng-sessiond.pid)"
expect idle
echo 'sample all' >"$BLKKIN_CONTROL"
start_daemon_and_session second
expect recording
echo >&"${program[1]}"
wait "$pid"

lttng --quiet destroy
babeltrace2 /run/second >/run/text
grep -q 'service = "steady".*452 msgr.frame work messenger;' /run/text
grep -q 'flags = 3,' /run/text
