#!/bin/bash
set -euo pipefail
source_dir=$1 build_dir=$2 destination=$3

programs=(qemu-img qemu-io qemu-nbd storage-daemon/qemu-storage-daemon qemu-system-x86_64)
"$(dirname "$0")/configure.sh" "$source_dir" "$build_dir"
cd "$build_dir"
ninja -j "$JOBS" "${programs[@]}"
install -D --target-directory="$destination/opt/blkkin/qemu-upstream/bin" "${programs[@]}"
