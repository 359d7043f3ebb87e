#!/bin/bash
exec "$(dirname "$0")/make.sh" "$1" "$2" "$3/opt/blkkin/qemu-upstream/bin"
