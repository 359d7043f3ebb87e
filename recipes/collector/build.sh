#!/bin/bash
set -euo pipefail
destination=$3
# shellcheck source=recipes/collector/environment.sh
source "$(dirname "$0")/environment.sh"

cargo build --release --locked --workspace
install -D --target-directory="$destination/opt/blkkin/bin" "$CARGO_TARGET_DIR/release/blkkin-collector"
