#!/bin/sh
# Usage: start.sh UNIT [FILE...]
# Enables and starts a unit. Restarts it if a FILE is newer than its start, which, unlike a
# handler, also works after an interrupted run. Prints what it did.
set -eu
unit=$1
shift

state=$(systemctl show --timestamp=us+utc "$unit" \
    --property=ActiveState,UnitFileState,NeedDaemonReload,ExecMainStartTimestamp)
field() {
    echo "$state" | sed -n "s/^$1=//p"
}

[ "$(field NeedDaemonReload)" = no ] || systemctl daemon-reload
if [ "$(field UnitFileState)" != enabled ]; then
    systemctl --quiet enable "$unit"
    echo enabled
fi
if [ "$(field ActiveState)" = active ]; then
    [ $# != 0 ] || exit 0
    [ -n "$(find "$@" -newermt "$(field ExecMainStartTimestamp)")" ] || exit 0
fi
systemctl reset-failed "$unit" 2>/dev/null || true
if ! systemctl restart "$unit"; then
    journalctl --unit "$unit" --lines 10 --output cat --no-pager >&2
    exit 1
fi
echo started
