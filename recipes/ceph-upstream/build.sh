#!/bin/bash
# The links in this folder make a change to that recipe rebuild this one too.
exec "$(dirname "$0")/../ceph/make.sh" "$@" /opt/blkkin/ceph-upstream
