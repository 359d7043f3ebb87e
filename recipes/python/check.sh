#!/bin/bash
set -euo pipefail
source_dir=$1/python build_dir=$2

bash "$(dirname "$0")/build.sh" "$1" "$build_dir" "$build_dir/installed" >"$build_dir/check.log"
export PYTHONPATH=$build_dir/installed/usr/lib/python3/dist-packages PYTHONDEVMODE=1
/project/libblkkin/bench/private-lttng.sh python3 -m pytest -q -p no:cacheprovider "$source_dir/tests"
