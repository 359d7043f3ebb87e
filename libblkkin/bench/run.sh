#!/bin/bash
# SPDX-License-Identifier: MIT
# Times a span in libblkkin, in upstream's blkin, as plain LTTng events and in the
# fastrace crate, interleaved. Prints one JSON object per trial.
# Usage: private-lttng.sh run.sh CEPH_SOURCE_DIR BUILD_DIR TRIALS
set -euo pipefail
here=$(dirname "$0")
blkin=$1/src/blkin/blkin-lib build_dir=$2 trials=$3

read -ra flags < <(pkg-config --cflags --libs blkkin lttng-ust)
mkdir -p "$build_dir"
cd "$build_dir"
gcc -O2 -w -I"$blkin" -c "$blkin/zipkin_c.c" "$blkin/tp.c"
g++ -O2 -isystem "$blkin" -I"$here" -o spans "$here/spans.cc" zipkin_c.o tp.o \
    "${flags[@]}" -Wl,-rpath,"$(pkg-config --variable=libdir blkkin)"
CARGO_HOME=$build_dir/cargo cargo build --quiet --release --locked --target-dir target \
    --manifest-path "$here/fastrace/Cargo.toml"

echo 'sample all' >"$BLKKIN_CONTROL"
lttng-sessiond --no-kernel --daemonize
lttng --quiet create spans --output /run/trace
# Large enough to hold a whole trial, since a discarded event costs less than a recorded one.
lttng --quiet enable-channel --userspace spans --subbuf-size 1M --num-subbuf 128 \
    --tracefile-size 8M --tracefile-count 2
lttng --quiet enable-event --userspace --channel spans 'blkkin:*,zipkin:*,plain:*'

consumer_ns() {
    for pid in $(pidof lttng-consumerd); do cat /proc/"$pid"/task/*/schedstat; done |
        awk '{ total += $1 } END { printf "%.0f", total }'
}

# So many spans make about 50 MB of trace.
declare -A spans=(
    [libblkkin bare]=2500000 [libblkkin annotated]=400000
    [upstream bare]=400000 [upstream annotated]=70000
    [lttng bare]=900000 [lttng annotated]=200000
    [fastrace bare]=500000 [fastrace annotated]=70000
    [fastrace-local bare]=900000 [fastrace-local annotated]=200000
)
trial() {
    local count=${spans[$1 $2]} program=./spans before process_ns
    [[ $1 != fastrace* ]] || program=target/release/fastrace-spans
    before=$(consumer_ns)
    lttng --quiet start
    process_ns=$($program "$@" "$count")
    lttng --quiet stop
    printf '{"tracer": "%s", "shape": "%s", "threads": %d, "spans": %d, ' "$@" "$count"
    printf '"process_ns_per_span": %s, "consumer_ns": %d}\n' "$process_ns" $(($(consumer_ns) - before))
}

# The first trials fault the buffers in.
for _ in 1 2 3 4 5 6; do trial libblkkin bare 2 >/dev/null; done
for _ in $(seq "$trials"); do
    for threads in 1 2; do
        for shape in bare annotated; do
            for tracer in libblkkin upstream lttng fastrace fastrace-local; do
                trial $tracer $shape $threads
            done
        done
    done
done

listing=$(lttng list spans)
grep -q 'Discarded events: 0$' <<<"$listing" || {
    echo 'LTTng discarded events, so the times are too low.' >&2
    exit 1
}
