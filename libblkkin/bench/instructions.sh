#!/bin/bash
# SPDX-License-Identifier: MIT
# Fails if an operation takes more instructions than its limit. Unlike a time, the count
# does not depend on the machine's load. The limits are for Debian 13's compiler and flags.
# Usage: instructions.sh PREFIX
set -euo pipefail
prefix=$1
repeats=50000
scratch=$(mktemp --directory)
trap 'rm -r "$scratch"' EXIT

gcc -O2 -Wall -Werror -rdynamic -o "$scratch/instructions" "$(dirname "$0")/instructions.c" \
    -I"$prefix/include" -L"$prefix/lib" -Wl,-rpath,"$prefix/lib" -lblkkin

# Only the recording thread counts. Nor does clock_ns(), which stands in for a missing TSC.
count() {
    local sample=all
    [ "$2" != untraced ] || sample=1/1000000000
    echo "sample $sample" >"$scratch/control"
    BLKKIN_CONTROL=$scratch/control BLKKIN_BACKEND='' valgrind --quiet --tool=callgrind \
        --collect-atstart=no --toggle-collect=clock_ns --separate-threads=yes \
        --callgrind-out-file="$scratch/counts" "$scratch/instructions" "$1" "$2" $repeats || return
    awk -v repeats=$repeats '$1 == "totals:" { printf "%.0f", $2 / repeats }' "$scratch/counts-01"
}

loop=$(count nothing stopped)
status=0
while read -r state operation limit; do
    total=$(count "$operation" "$state")
    taken=$((total - loop))
    printf '%-8s %-7s %3d instructions, limit %3d' "$state" "$operation" $taken "$limit"
    if ((taken < 1 || taken > limit)); then
        printf ': FAILED'
        status=1
    fi
    echo
done <<LIMITS
untraced mark 3
untraced span 8
stopped request 64
untraced request 295
traced mark 92
traced value 85
traced span 213
traced request 545
LIMITS
exit $status
