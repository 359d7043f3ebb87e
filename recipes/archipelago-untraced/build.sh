#!/bin/bash
set -euo pipefail

"$(dirname "$0")/meson.sh" "$@" --prefix=/opt/blkkin/archipelago-untraced --libdir=lib
