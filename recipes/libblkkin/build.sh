#!/bin/bash
exec "$(dirname "$0")/meson.sh" "$1/libblkkin" "$2" "$3" --prefix=/opt/blkkin --libdir=lib
