#!/bin/bash
# SPDX-License-Identifier: MIT
# With the real LTTng: forked children record, each in a stream of its own.
# Usage: prefork.sh PROGRAM, in what ../bench/private-lttng.sh sets up.
set -euo pipefail
echo 'sample all' >"$BLKKIN_CONTROL"

lttng-sessiond --no-kernel --daemonize
lttng --quiet create --output /run/trace
lttng --quiet enable-event --userspace blkkin:batch
lttng --quiet start
LTTNG_UST_REGISTER_TIMEOUT=60000 "$1" | sort >/run/expected
lttng --quiet destroy

# Of each stream under the new name that was ended: its id and its process.
babeltrace2 /run/trace |
    sed -En 's/.*flags = 3, stream = (\w+),.* pid = ([0-9]+),.*service = "renamed".*/\1 \2/p' \
        >/run/streams
cut -d' ' -f2 /run/streams | sort | diff /run/expected -
[ "$(cut -d' ' -f1 /run/streams | sort -u | wc -l)" = 8 ]
