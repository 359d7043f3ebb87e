#!/bin/bash
# Builds the x86-64 emulator and the block tools, and installs them in FOLDER.
# Usage: make.sh SOURCE_DIR BUILD_DIR FOLDER [CONFIGURE_OPTION...]
set -euo pipefail
source_dir=$1 build_dir=$2 folder=$3
shift 3

programs=(qemu-img qemu-io qemu-nbd storage-daemon/qemu-storage-daemon qemu-system-x86_64)
"$(dirname "$0")/configure.sh" "$source_dir" "$build_dir" "$@"
cd "$build_dir"
ninja -j "$JOBS" -k 0 "${programs[@]}"

# QEMU's own install rule would build its tests too.
install -D --target-directory="$folder" "${programs[@]}"
