#!/bin/bash
set -euo pipefail
# shellcheck source=recipes/collector/environment.sh
source "$(dirname "$0")/environment.sh"

cargo fmt --all --check
cargo clippy --release --locked --workspace --all-targets -- -D warnings
cargo test --release --locked --workspace

rustfmt --check --edition=2024 fuzz/fuzz_targets/*.rs
if [ "${3:-}" = --full ]; then
    CARGO_TARGET_DIR=$2/fuzz fuzz/run.sh 30
fi
