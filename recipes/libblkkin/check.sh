#!/bin/bash
set -euo pipefail
source_dir=$1/libblkkin build_dir=$2

cppcheck --quiet --error-exitcode=1 --enable=warning,performance,portability \
    --check-level=exhaustive '-DLTTNG_UST_TRACEPOINT_EVENT(...)=' \
    -D_GNU_SOURCE -I"$source_dir/include" "$source_dir"/{src,test,bench}

"$(dirname "$0")/build.sh" "$1" "$build_dir" "$build_dir/installed" >"$build_dir/build.log" ||
    { cat "$build_dir/build.log"; exit 1; }
"$source_dir/bench/instructions.sh" "$build_dir/installed/opt/blkkin"

# GCC 14's AddressSanitizer lets a child inherit its allocator's locks from another thread.
export CC=clang CXX=clang++
for sanitizer in address,undefined thread; do
    folder=$build_dir/clang-${sanitizer%,*}
    meson setup --reconfigure --werror -Db_sanitize=$sanitizer -Db_lundef=false \
        "$folder" "$source_dir" >"$folder.log" || { cat "$folder.log"; exit 1; }
    ninja -C "$folder" --quiet meson-test-prereq
    meson test -C "$folder" --no-rebuild --print-errorlogs --num-processes 6
done
