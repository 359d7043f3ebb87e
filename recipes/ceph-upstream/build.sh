#!/bin/bash
exec "$(dirname "$0")/make.sh" "$@" /opt/blkkin/ceph-upstream
