#!/bin/sh
# SPDX-License-Identifier: MIT
# Usage: refusals.sh LOADER
# Where it cannot work, the loader says why in one line.
set -eu
loader=$1

expect() {
    wanted_status=$1 wanted_words=$2 status=0
    shift 2
    said=$(timeout 20 "$@" 2>&1) || status=$?
    echo "$said"
    [ "$status" = "$wanted_status" ]
    [ "$(echo "$said" | wc -l)" = 1 ]
    echo "$said" | grep -q -e "$wanted_words"
}

expect 1 'not permitted. That takes CAP_BPF' setpriv --bounding-set=-all "$loader"
# shellcheck disable=SC2016
expect 1 CONFIG_DEBUG_INFO_BTF unshare --mount sh -c 'mount -t tmpfs none /sys/kernel && "$0"' "$loader"
expect 2 "power of two from 4 to 1048576, not '1000'" "$loader" --ring-kib 1000
expect 2 "'start' is not an option" "$loader" start
