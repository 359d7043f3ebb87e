#!/bin/bash
set -euo pipefail
# shellcheck source=recipes/collector/environment.sh
source "$(dirname "$0")/environment.sh"

cargo fmt --all --check
cargo clippy --release --locked --workspace --all-targets -- -D warnings
cargo test --release --locked --workspace
