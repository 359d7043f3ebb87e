#!/bin/bash
set -euo pipefail

"$(dirname "$0")/install.sh" "$@" --prefix=/opt/blkkin/archipelago-untraced --libdir=lib
