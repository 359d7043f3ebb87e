#!/bin/sh
# Usage: authority.sh DAYS
# Prints the certificate of the cluster's authority, which it makes if there is none.
set -eu

install -d -m 700 /etc/blkkin/authority
cd /etc/blkkin/authority
if [ ! -s ca.crt ]; then
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -noenc -keyout ca.key \
        -subj /CN=blkkin-authority -addext keyUsage=critical,keyCertSign \
        -not_before "$(date -ud yesterday +%Y%m%d%H%M%SZ)" -days $(($1 * 2)) -out new.crt 2>/dev/null
    mv new.crt ca.crt
fi
cat ca.crt
