#!/bin/bash
exec "$(dirname "$0")/meson.sh" "$1/python" "$2" "$3" --prefix=/usr -Dpython.bytecompile=-1
