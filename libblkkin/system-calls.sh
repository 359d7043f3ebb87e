#!/bin/sh
# SPDX-License-Identifier: MIT
# Usage: system-calls.sh COMPILER...
# Prints the system calls' names, as initializers of an array by number.
set -eu
macros=$("$@" -E -dM -include sys/syscall.h -x c /dev/null)
echo "$macros" | sed -n 's/^#define SYS_\([a-z0-9_]*\) .*/[SYS_\1] = "\1",/p' | sort
