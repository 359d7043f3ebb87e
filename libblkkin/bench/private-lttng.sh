#!/bin/bash
# SPDX-License-Identifier: MIT
# Runs a command where its LTTng daemons meet no others, and end with it. Needs root.
exec unshare --mount --pid --fork --kill-child --mount-proc bash -ec '
    mount -t tmpfs tmpfs /run
    mount -t tmpfs tmpfs /dev/shm
    export LTTNG_HOME=/run BLKKIN_CONTROL=/run/control
    "$@"' private-lttng "$@"
