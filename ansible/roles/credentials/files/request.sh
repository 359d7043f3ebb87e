#!/bin/sh
# Usage: request.sh NAME
# Prints a certificate request for /etc/blkkin/tls/NAME.crt, unless that is good for a month.
# The private key never leaves this host.
set -eu
name=$1

install -d -m 750 -g blkkin /etc/blkkin/tls
cd /etc/blkkin/tls
[ -L ca.crt ] || ln -s ../ca.crt .
if [ ! -s "$name.key" ]; then
    openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:prime256v1 -out new.key
    chgrp blkkin new.key
    chmod 640 new.key
    rm -f "$name.crt"
    mv new.key "$name.key"
fi
openssl verify -attime $(($(date +%s) + 30 * 86400)) -no-CApath -no-CAstore -CAfile ca.crt \
    "$name.crt" >/dev/null 2>&1 ||
    openssl req -new -key "$name.key" -subj "/CN=blkkin-$name"
