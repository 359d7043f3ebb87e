#!/bin/bash
set -euo pipefail
source_dir=$1 folder=$2/check

cppcheck --quiet --error-exitcode=1 --enable=warning,performance,portability \
    --check-level=exhaustive -D_GNU_SOURCE -I"$source_dir/libblkkin/protocol" \
    -i"$source_dir/kernel/src/watch.bpf.c" "$source_dir/kernel"

meson setup --reconfigure --werror "$folder" "$source_dir/kernel" >"$folder.log" ||
    { cat "$folder.log"; exit 1; }
ninja -C "$folder" --quiet meson-test-prereq
meson test -C "$folder" --no-rebuild --print-errorlogs
