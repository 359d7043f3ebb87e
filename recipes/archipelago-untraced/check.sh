#!/bin/bash
# Tests Archipelago with filed. The stack tests run the same suite with radosd.
set -euo pipefail
source_dir=$1 build_dir=$2 effort=1
[ "${3:-}" != --full ] || effort=6

cppcheck --quiet --error-exitcode=1 --enable=warning,performance,portability --inline-suppr \
    --suppress=normalCheckLevelMaxBranches -D_GNU_SOURCE --library=gnu,bsd,gtk \
    -I"$source_dir/include" -I"$source_dir/src" "$source_dir/src"

configure() {
    local folder=$build_dir/$1
    shift
    meson setup --reconfigure --werror "$@" "$folder" "$source_dir" >"$folder.log" ||
        { cat "$folder.log"; exit 1; }
}

# The daemons run under the sanitizers. Python loads the plain client library.
sanitized=$build_dir/sanitized
configure sanitized -Db_sanitize=address,undefined -Db_lundef=false
ninja -C "$sanitized" --quiet -j "$JOBS"
ASAN_OPTIONS=verify_asan_link_order=0 UBSAN_OPTIONS=halt_on_error=1 \
    ARCHIPELAGO_PROGRAMS=$sanitized ARCHIPELAGO_CRASH_SHIM=$sanitized/libcrash-shim.so \
    ARCHIPELAGO_LIBRARY=$build_dir/release/libarchipelago.so.1 \
    python3 -B -m pytest --quiet --effort="$effort" "$source_dir/tests"

CC=clang configure fuzz -Dfuzzer=true -Db_sanitize=address,undefined -Db_lundef=false
ninja -C "$build_dir/fuzz" --quiet fuzz-map
corpus=$(mktemp -d)
trap 'rm -r "$corpus"' EXIT
tar -xf "$source_dir"/tests/reference/*.tar.xz -C "$corpus" maps
for map in "$corpus"/maps/*_0000000000000000; do
    cat "${map%_*}" "$map" >"$map.whole"
done
cd "$build_dir/fuzz"
./fuzz-map -seed=1 -max_len=512 -runs=$((500000 * effort * effort)) "$corpus/maps" 2>fuzz.log ||
    { tail -n 40 fuzz.log; exit 1; }
tail -n 1 fuzz.log
