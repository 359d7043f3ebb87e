#!/bin/sh
# Usage: folders.sh DIRECTORY [INSTANCE...]
# Makes the folders that are missing, and prints them.
set -eu
directory=$1
shift

mkdir --verbose --parents /etc/archipelago "$directory"
for instance in "$@"; do
    for folder in "$directory/$instance/maps" "$directory/$instance/blocks"; do
        [ -d "$folder" ] ||
            install --verbose --directory --owner=archipelago --group=archipelago --mode=770 "$folder"
    done
done
