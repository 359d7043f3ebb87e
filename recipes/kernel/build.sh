#!/bin/bash
exec "$(dirname "$0")/meson.sh" "$1/kernel" "$2" "$3" --prefix=/opt/blkkin --libdir=lib
