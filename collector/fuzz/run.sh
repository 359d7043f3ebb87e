#!/bin/bash
# Runs each fuzz target for SECONDS, with libFuzzer and a stable compiler. An input that fails is
# left in the target folder, and `TARGET FILE` runs it again.
# Usage: run.sh SECONDS [TARGET...]
set -euo pipefail
cd "$(dirname "$0")"
seconds=$1
shift
targets=${*:-$(basename --suffix=.rs fuzz_targets/*.rs)}

host=$(rustc --print host-tuple)
coverage=(level=3 inline-8bit-counters pc-table trace-compares)
# With --target, the flags do not reach build scripts.
RUSTFLAGS="-Cpasses=sancov-module ${coverage[*]/#/-Cllvm-args=-sanitizer-coverage-}" \
    cargo build --release --locked --target "$host"

recording=$(realpath ../crates/ctf/tests/recording)
cd "${CARGO_TARGET_DIR:-target}/$host/release"
for target in $targets; do
    mkdir -p "corpus/$target"
    [[ $target != ctf_* ]] || cp "$recording"/* "corpus/$target"
    echo "Fuzzing $target"
    "./$target" -max_total_time="$seconds" -max_len=16384 -timeout=20 -rss_limit_mb=1024 \
        -verbosity=0 -print_final_stats=1 "corpus/$target"
done
